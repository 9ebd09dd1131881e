"""Small inputs, as people save them."""

import json

CAT = [{"id": 1, "name": "cat"}]


def write(folder, files):
    """`files` maps each relative path to its text, its bytes, or what to save as JSON."""
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def record(image, x, category=1, **more):
    return {"image_id": image, "category_id": category, "bbox": [x, 0, 10, 10], **more}


def found(image, x, category=1, **more):
    return record(image, x, category, score=0.9, **more)


def coco(file_names, categories=CAT):
    """Image k + 1 has the k-th name, and one object at x = 20 k."""
    return {
        "images": [{"id": k + 1, "file_name": name, "width": 100, "height": 100} for k, name in enumerate(file_names)],
        "categories": categories,
        "annotations": [record(k + 1, 20 * k, id=k + 1) for k in range(len(file_names))],
    }


def voc(*boxes, head="", folder="a"):
    corners = "<bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax></bndbox>"
    shapes = "".join(corners.format(*box) for box in boxes or [(1, 1, 10, 10)])
    return f"{head}<annotation><folder>{folder}</folder><object><name>cat</name>{shapes}</object></annotation>"


def corner_table(image):
    return {"image_id": [image], "category_id": ["cat"], "x1": [1], "y1": [1], "x2": [10], "y2": [10], "score": [0.9]}
