# The defaults of faceage.Protocol, which drop the images known to be taken before age 18.
