"""Labels two frames of each second of every film, and counts the labels by film.

pip install av timm
python examples/video.py WAREHOUSE FILMS

The model is ResNet-18 (47 MB, from the Hugging Face hub). Run it again after the folder has changed, and
only the new and edited films are decoded. The frames are stored, so you can look at them:

hybridray scan WAREHOUSE frames --features label --limit 200 --html frames.html
"""

import sys

import hybridray as hr


class Label:
    """Gives an ImageNet label for each image. Each worker builds it once."""

    def __init__(self):
        import timm  # here, since it takes seconds, and a run with nothing to do needs none of it
        import torch

        model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True)
        self.model = model.eval().requires_grad_(False).to(memory_format=torch.channels_last)
        self.transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
        self.name_of = timm.data.ImageNetInfo().index_to_description

    def __call__(self, images):
        import torch

        scores = self.model(torch.stack([self.transform(image) for image in images]))
        return [self.name_of(index) for index in scores.argmax(1).tolist()]


def main(folder, source):
    with hr.open(folder, create=True) as warehouse:
        warehouse.ingest("films", source, copy=False, prune=True)
        warehouse["films"].expand("frames", hr.features.frames(fps=2))
        if len(warehouse["frames"]) == 0:
            sys.exit(f"{source} has no film that can be read.")
        warehouse["frames"].extract("label", Label, prepare=hr.Blob.image, batch_size=8)
        counts = "SELECT parent, label, COUNT(*) AS n FROM frames GROUP BY parent, label"
        for film, label, count in warehouse.execute(f"{counts} ORDER BY parent, n DESC, label").rows:
            print(f"{film.removeprefix('films/')}  {count:4}  {label}")


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    try:
        main(*sys.argv[1:])
    except hr.HybridRayError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. The next run does the rest.")
