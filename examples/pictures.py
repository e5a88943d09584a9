"""From a folder of pictures to a trained classifier. Each subfolder is a class.

pip install timm
python examples/pictures.py WAREHOUSE PICTURES

It labels and embeds the pictures with ResNet-18 (47 MB, from the Hugging Face hub), leaves out the copies,
splits and freezes the rest, and trains a linear layer on their vectors for one epoch. Run it again after
the folder has changed, and the model sees only the new and edited pictures. To see the labels:

hybridray scan WAREHOUSE pictures --features resnet.label --limit 200 --html pictures.html
"""

import re
import sys

import hybridray as hr

USABLE = "resnet.label IS NOT NULL AND path LIKE '%/%'"  # readable, and in a subfolder
KEPT = f"{USABLE} AND copy_of IS NULL"


class ResNet:
    """Gives an ImageNet label and a vector for each image. Each worker builds it once."""

    def __init__(self):
        import timm  # here, since it takes seconds, and a run with nothing to do needs none of it
        import torch

        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
        self.model = model.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        self.name_of = timm.data.ImageNetInfo().index_to_description

    def __call__(self, images):
        import torch

        maps = self.model.forward_features(torch.stack([self.transform(image) for image in images]))
        return {
            "label": [self.name_of(index) for index in self.model.forward_head(maps).argmax(1).tolist()],
            "vector": self.model.forward_head(maps, pre_logits=True).numpy(),
        }


def class_of(id):
    return id.partition("/")[0]


def freeze(warehouse):
    """The latest snapshot, or a new one if the pictures have changed since."""
    pictures = warehouse["pictures"]
    names = [each.name for each in pictures.snapshots() if re.fullmatch(r"pictures@v\d+", each.name)]
    if names and not warehouse[names[-1]].compare(pictures, where=KEPT):
        return warehouse[names[-1]]
    latest = max((int(name.removeprefix("pictures@v")) for name in names), default=0)
    return pictures.snapshot(f"v{latest + 1}", where=KEPT)


def train(version):
    import torch

    classes = sorted({class_of(picture.id) for picture in version.scan([])})

    def pair(sample):
        return sample["resnet.vector"], classes.index(class_of(sample["id"]))

    def batches(part):
        chosen = {"where": "part = ?", "params": [part], "shuffle": True, "transform": pair}
        return torch.utils.data.DataLoader(version.to_torch(["id", "resnet.vector"], **chosen), batch_size=16)

    torch.manual_seed(0)
    layer = torch.nn.Linear(512, len(classes))
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.01)
    for vectors, targets in batches("train"):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(layer(vectors), targets).backward()
        optimizer.step()
    hits = [hit for vectors, targets in batches("val") for hit in layer(vectors).argmax(1) == targets]
    print(f"{version.name} has {len(version)} pictures; {sum(hits)} of {len(hits)} held out are right")


def main(folder, source):
    with hr.open(folder, create=True) as warehouse:
        warehouse.ingest("pictures", source, exclude=[".*"], prune=True)
        pictures = warehouse["pictures"]
        model = ResNet, {"prepare": hr.Blob.image, "batch_size": 8}
        pictures.extract_all({"resnet": model, "phash": hr.features.phash}, where="mime LIKE 'image/%'")
        readable = pictures.scan([], where=USABLE) if "resnet.label" in pictures.features else []
        if len({class_of(picture.id) for picture in readable}) < 2:
            sys.exit(f"There is nothing to train: {source} needs two or more subfolders with pictures.")
        pictures.duplicates("phash", within=4, keep="size DESC", where=USABLE)
        pictures.split("part", {"train": 0.9, "val": 0.1}, by="copy_of", where=USABLE)
        train(freeze(warehouse))


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except hr.HybridRayError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run does the rest.")
