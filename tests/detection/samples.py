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
