"""What a capable user would write in faceage's place, as jobs of `benchmark.py`.

A job imports what it needs, and returns a function that does the work and gives its findings.
"""

import csv
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

FMR, IMAGES_EACH = 1e-3, 8
ARCFACE_X = [38.2946, 73.5318, 56.0252, 41.5493, 70.7299]
ARCFACE_Y = [51.6963, 51.5014, 71.7366, 92.3655, 92.2041]


def _paths(manifest):
    with Path(manifest).open() as rows:
        return [row["path"] for row in csv.DictReader(rows)]


def yunet_and_onnx(manifest, yunet, network, out):
    """OpenCV's YuNet on a thumbnail, and ONNX Runtime. Each core takes an image at a time."""
    import cv2
    import onnxruntime

    template, own = np.column_stack([ARCFACE_X, ARCFACE_Y]).astype("f4"), threading.local()

    def start_thread():
        own.detector = cv2.FaceDetectorYN.create(yunet, "", (160, 160), 0.6)

    def template_of(path, session):
        photo = cv2.imread(path)
        scale = 160 / max(photo.shape[:2])
        thumbnail = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        height, width = thumbnail.shape[:2]
        _, faces = own.detector.detect(
            cv2.copyMakeBorder(thumbnail, 0, 160 - height, 0, 160 - width, cv2.BORDER_CONSTANT)
        )
        if faces is None:
            return np.full(512, np.nan, "f4")
        face = min(
            faces, key=lambda f: abs(2 * f[0] + f[2] - width) + abs(2 * f[1] + f[3] - height)
        )
        points = face[4:14].reshape(-1, 2) / scale
        matrix, _ = cv2.estimateAffinePartial2D(points, template, ransacReprojThreshold=1e4)
        crop = cv2.warpAffine(photo, matrix, (112, 112))
        blob = cv2.dnn.blobFromImage(crop, 1 / 127.5, mean=(127.5,) * 3, swapRB=True)
        return session.run(None, {session.get_inputs()[0].name: blob})[0][0]

    def work():
        cv2.setNumThreads(1)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(network, options)
        with ThreadPoolExecutor(os.cpu_count(), initializer=start_thread) as pool:
            np.save(out, list(pool.map(lambda path: template_of(path, session), _paths(manifest))))
        return {}

    return work


def facenet_pytorch(manifest, weights, device):
    """One image at a time through MTCNN on a CPU. On a GPU, padded to a square and batched."""
    import torch
    from facenet_pytorch import MTCNN, InceptionResnetV1
    from PIL import Image, ImageOps

    def load(files):
        images = [Image.open(file).convert("RGB") for file in files]
        return images if device == "cpu" else [ImageOps.pad(image, (512, 512)) for image in images]

    @torch.inference_mode()
    def work():
        detector = MTCNN(margin=14, min_face_size=100, device=device)
        network = InceptionResnetV1(device=device).eval()
        network.load_state_dict(torch.load(weights))
        size, workers = (32, 0) if device == "cpu" else (64, 16)
        loader = torch.utils.data.DataLoader(
            _paths(manifest), size, collate_fn=load, num_workers=workers
        )
        for images in loader:
            if device == "cpu":
                boxes = [detector.detect(image)[0] for image in images]
            else:
                boxes = detector.detect(images)[0]
            crops = [
                detector.extract(image, box, None)
                for image, box in zip(images, boxes, strict=True)
                if box is not None
            ]
            network(torch.stack(crops).to(device)).cpu()
        return {}

    return work


def _threshold_job(file, tail_of):
    """`tail_of` yields scores above a floor, with the positions of an earlier and a later image."""
    vectors = np.load(file)

    def work():
        subject = np.arange(len(vectors)) // IMAGES_EACH
        pairs = (len(vectors) ** 2 - int(np.square(np.bincount(subject)).sum())) // 2
        floor = float(np.quantile(vectors[:1000] @ vectors[-2000:].T, 1 - 1.5 * FMR))
        tail = np.concatenate(
            [scores[subject[a] < subject[b]] for scores, a, b in tail_of(vectors, floor)]
        )
        return {"threshold": float(np.partition(tail, -int(FMR * pairs))[-int(FMR * pairs)])}

    return work


def numpy_threshold(file):
    """The upper triangle in blocks."""

    def tail_of(vectors, floor):
        for row in range(0, len(vectors), 1000):
            for column in range(row, len(vectors), 2000):
                scores = vectors[row : row + 1000] @ vectors[column : column + 2000].T
                high = np.flatnonzero(scores > floor)
                yield (
                    scores.take(high),
                    row + high // scores.shape[1],
                    column + high % scores.shape[1],
                )

    return _threshold_job(file, tail_of)


def faiss_threshold(file):
    """Each batch is added and then searched, so that only one triangle is computed."""
    import faiss

    def tail_of(vectors, floor):
        index = faiss.IndexFlatIP(vectors.shape[1])
        for start in range(0, len(vectors), 2048):
            index.add(batch := vectors[start : start + 2048])
            ends, scores, earlier = index.range_search(batch, floor)
            yield scores, earlier, start + np.arange(len(batch)).repeat(np.diff(ends).astype(int))

    return _threshold_job(file, tail_of)


def pyarrow_read(file):
    from pyarrow import csv as arrow_csv

    return lambda: {"rows": len(arrow_csv.read_csv(file))}


def mixedlm_rs_fits(replicates):
    """Only the fits are timed, of the whole table: drawing and relabeling would come on top."""
    from mixedlm_rs import mixedlm

    from scripts.contenders import FORMULAS, paper_sized_scores

    table = paper_sized_scores()
    table["y"] = (table["score"] - table["score"].mean()) / table["score"].std()
    table["subject"] = table["subject"].factorize()[0]

    def work():
        fits = [
            mixedlm(f"y ~ {formula}", table, "subject", re_formula="~lapse").fit(reml=False)
            for formula in FORMULAS
            for _ in range(int(replicates))
        ]
        return {"fits": len(fits), "deviance": -2 * fits[-1].llf}

    return work
