from sortline.cli.options import Backend, Bits, Data, Json, Model, Rig, describe_score, report


def evaluate(
    model: Model, data: Data, backend: Backend = "auto", rig: Rig = None, bits: Bits = None, as_json: Json = False
) -> None:
    """Score a model on labelled folders."""
    from sortline.loading import load
    from train import evaluate
    from train.dataset import read_dataset
    from train.progress import Progress

    dataset = read_dataset(data, "test")
    score = evaluate.evaluate(load(model, backend, rig), dataset, bits, Progress())
    report(score, f"On {dataset.folder}: {describe_score(score)}", as_json)


COMMANDS = [evaluate]
