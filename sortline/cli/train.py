from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Literal

import typer

from edge.errors import SortlineError
from sortline.cli.options import Bits, Data, Json, Rig, describe_score, report


def train(
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The model file to write.")],
    recipe: Annotated[Literal["ridge"], typer.Option(help="The method.")] = "ridge",
    backbone: Annotated[str | None, typer.Option(help="A timm network. The default is MobileNetV4 small.")] = None,
    weights: Annotated[Path | None, typer.Option(help="The backbone's weights, in place of a download.")] = None,
    locate: Annotated[bool | None, typer.Option(help="Crop to the part. By default, the pictures decide.")] = None,
    denoise: Annotated[Literal["wavelet", "bm3d", "none"], typer.Option(help="How crops are denoised.")] = "wavelet",
    rig: Rig = None,
    defect: Annotated[
        list[str] | None, typer.Option(help="A class that counts if even one view shows it. Repeat for more.")
    ] = None,
    bits: Bits = None,
    seed: Annotated[int, typer.Option(min=0, help="For the augmentation.")] = 0,
    as_json: Json = False,
) -> None:
    """Make a model from a folder of pictures for each class."""
    from dataclasses import replace

    from edge.files import check_writable
    from edge.rig import Rig as RigFile
    from edge.settings import suggest
    from edge.vision.denoisers import FOR_CROPS
    from sortline.loading import load
    from train.dataset import find_splits, read_dataset
    from train.evaluate import evaluate
    from train.features import check_counts
    from train.progress import Progress
    from train.survey import survey

    if not all(map(find_spec, ("torch", "timm", "onnx"))):
        raise SortlineError("training needs torch, timm and onnx; install sortline with the extra [train]")
    check_writable(output)
    dataset, progress = read_dataset(data, "train"), Progress()
    check_counts({label: len(paths) for label, paths in dataset.pictures.items()})
    found = survey(dataset, bits, locating=locate)
    if rig and not dataset.rights:
        raise SortlineError(f"a rig is for pairs, but the classes in {dataset.folder} have no left and right folders")
    for label in set(defect or ()) - set(dataset.classes):
        raise SortlineError(f"--defect names {label!r}, which is no class; {suggest(label, dataset.classes)}")
    chosen = {"denoising": FOR_CROPS[denoise], "rig": rig and RigFile.read(rig)}
    found = replace(found, preprocessing=found.preprocessing.model_copy(update=chosen))
    how = (
        "Each part is found and cropped." if found.preprocessing.locating else "The whole picture is taken as the part."
    )
    progress.say(f"{len(dataset.labelled())} pictures of {', '.join(dataset.classes)} in {dataset.folder}. {how}")

    from train.model import make_model
    from train.recipes import ridge

    trained = ridge.build(backbone or ridge.BACKBONE, found.preprocessing.side, weights)
    model = make_model(trained, dataset, found, seed, progress, defect or ())
    model.write(output)

    result = {
        "model": str(output),
        "recipe": recipe,
        "classes": dataset.classes,
        "located": bool(found.preprocessing.locating),
    }
    scores = dict(model.manifest.scores)
    lines = [f"On held-out blocks of the training pictures: {describe_score(scores['held_out'])}"]
    if len(dataset.classes) == 1:
        scores = {
            "note": f"A part is {dataset.classes[0]} or unknown. The miss rate is unmeasured: no bad part was shown."
        }
        lines = [scores["note"]]
    if validation := find_splits(data).get("val"):
        scores["val"] = evaluate(load(output, "cpu"), read_dataset(validation, "test"), bits, progress)
        lines.append(f"On {validation}: {describe_score(scores['val'])}")
    report(result | scores, "\n".join([*lines, f"Wrote {output}."]), as_json)
