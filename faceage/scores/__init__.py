"""From templates or score files to genuine scores, the impostor tail and search ranks."""
