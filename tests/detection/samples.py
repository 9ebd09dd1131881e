"""Seeded COCO data, rich in ties, crowds and areas on a boundary."""

import numpy as np


def dataset(seed, images=12, classes=4, per_image=40):
    random = np.random.default_rng(seed)
    image_ids, class_ids = (random.permutation(3 * count)[:count] + 1 for count in (images, classes))
    jitter = 0.37 * (seed % 2)

    def box():
        return [
            *(random.integers(6, size=2) * 8 + jitter).tolist(),
            *random.choice([0, 16, 32, 32, 48, 96, 96, 128], 2).tolist(),
        ]

    def some_classes():
        return random.choice(class_ids, random.integers(classes), replace=False).tolist()

    objects, results = [], []
    for image in image_ids.tolist():
        own = [(int(random.choice(class_ids[:-1])), box()) for _ in range(random.integers(9))]
        for label, bbox in own + own[:1]:
            area = bbox[2] * bbox[3] * random.choice([1, 1, 0.5])
            flags = {
                "iscrowd": int(random.random() < 0.15),
                "ignore": int(random.random() < 0.1),
                "difficult": int(random.random() < 0.2),
            }
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": image,
                    "category_id": label,
                    "bbox": bbox,
                    "area": float(area),
                    **flags,
                }
            )
        for _ in range(random.integers(per_image)):
            label, bbox = (
                own[random.integers(len(own))]
                if own and random.random() < 0.6
                else (int(random.choice(class_ids)), box())
            )
            bbox = (np.array(bbox) + random.choice([0, 0, 0, 4, 8], 4)).tolist()
            results.append(
                {"image_id": image, "category_id": label, "bbox": bbox, "score": round(random.random(), 1 + seed % 3)}
            )
    truth = {
        "info": {},
        "images": [
            {
                "id": i,
                "site": ["eu", "us"][i % 2],
                "neg_category_ids": some_classes(),
                "not_exhaustive_category_ids": some_classes(),
            }
            for i in image_ids.tolist()
        ],
        "categories": [{"id": i, "name": f"class {i}", "frequency": "rcf"[i % 3]} for i in class_ids.tolist()],
        "annotations": [objects[i] for i in random.permutation(len(objects))],
    }
    return truth, [results[i] for i in random.permutation(len(results))]


def table(records, keys=("image_id", "category_id", "bbox", "score")):
    return {key: np.array([record[key] for record in records]) for key in keys if key in records[0]}


def polygon(random, box):
    points = np.array(box[:2]) + random.uniform(-0.2, 1.1, (random.integers(3, 9), 2)) * box[2:]
    return points.round(random.choice([0, 1, 15])).reshape(-1).tolist()


def with_outlines(seed, **sizes):
    """The same, with masks in every encoding and with keypoints."""
    from pycocotools import mask

    (truth, results), random = dataset(seed, **sizes), np.random.default_rng(seed)
    for image in truth["images"]:
        image |= {"width": 150, "height": 120}
    layout = random.random((17, 2))
    for is_result, record in [(False, own) for own in truth["annotations"]] + [(True, own) for own in results]:
        box = record["bbox"]
        shape = [polygon(np.random.default_rng(int(box[2]) + i), box) for i in range(random.integers(1, 4))]
        rle = mask.merge(mask.frPyObjects(shape, 120, 150))
        if is_result:
            shape = rle | {"counts": rle["counts"].decode()}
        elif record["iscrowd"]:
            flat = np.asarray(mask.toBbox(rle), int)
            pixels = np.zeros((120, 150), bool)
            pixels[flat[1] : flat[1] + flat[3], flat[0] : flat[0] + flat[2]] = True
            ends = np.flatnonzero(np.diff(pixels.ravel("F"), prepend=False))
            shape = {"counts": np.diff(ends, prepend=0, append=18_000).tolist(), "size": [120, 150]}
        visible = random.integers(3, size=17) * (random.random() < 0.85)
        points = np.c_[box[:2] + layout * box[2:] + random.normal(size=(17, 2)) * 2, visible]
        record |= {
            "segmentation": shape,
            "keypoints": points.reshape(-1).tolist(),
            "num_keypoints": int((visible > 0).sum()),
        }
    return truth, results
