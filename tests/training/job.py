"""Started by hand, this is torchrun on loopback; started by that, it is a process of test_ranks."""

import json
import os
import socket
import sys
import time
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import save_file


def launch(*words):
    """torchrun's store would listen on every interface; it takes over this one instead."""
    from torch.distributed import TCPStore, run

    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    _store = TCPStore(
        "127.0.0.1",
        port,
        is_master=True,
        wait_for_workers=False,
        multi_tenant=True,
        master_listen_fd=listener.detach(),
    )
    run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", *words])


class OneSided:
    """Only the first process ever sees an object."""

    def __init__(self, batches):
        self.batches, self.schedule = batches, batches.schedule

    def __getitem__(self, step):
        images, targets = self.batches[step]
        if self.batches.ranks.rank:
            targets = targets._replace(**{k: getattr(targets, k)[:0] for k in ("boxes", "labels", "windows")})
        return images, targets


def work(data, folder):
    import skysift
    from skysift.nn.network import Network
    from skysift.training import run
    from skysift.training.config import Schedule, build_config
    from skysift.training.data.corpus import load_corpus
    from skysift.training.loop import fit
    from skysift.training.ranks import ALONE, join

    ranks, folder, cpu, seen = join(torch.device("cpu")), Path(folder), torch.device("cpu"), {}

    def attempt(name, action):
        try:
            seen[name] = action()
        except Exception as error:
            seen[name] = f"{type(error).__name__}: {error}"

    def fitted(arch, name, wrap=OneSided, **schedule):
        small = {"backbone": {"name": "test_resnet", "drop": []}}
        layers = {"arch": arch, **small, "scout": small, "layers": {"width": 8}}
        if arch != "ts4net":
            layers |= {"rois": {"hidden": 8, "samples": 16}, "proposals": {"per_level": [50, 50]}}
        config = build_config(
            None, {"network": layers, "schedule": {"batch": 3, "windows": [256], **schedule}}
        )
        torch.manual_seed(ranks.rank)  # They start from the first one's weights, whatever their own.
        network = Network(config.network, len(corpus.classes))
        start = network.scout.output.weight.clone()
        result = fit(
            network, wrap(run.sampler(corpus, config, ranks)), schedule["steps"], cpu, len, ranks=ranks
        )
        save_file(
            {k: v.contiguous() for k, v in network.state_dict().items()}, folder / f"{name}{ranks.rank}"
        )
        return result.steps, not start.equal(network.scout.output.weight)

    class Slow(OneSided):
        def __getitem__(self, step):
            time.sleep(0.3 * (1 - ranks.rank))
            return super().__getitem__(step)

    class Broken(OneSided):
        def __getitem__(self, step):
            if ranks.rank and step:
                raise skysift.SkysiftError("a bad disk")
            return super().__getitem__(step)

    class Line(torch.nn.Linear):
        def forward(self, inputs, _):
            return {"square": super().forward(inputs).square().mean()}

    class Points:
        """Three rows, which do not divide evenly."""

        def __init__(self, ranks):
            self.rows = torch.arange(6.0).view(3, 2)[ranks.share(3)] / 4
            self.schedule = Schedule(optimiser="sgd", learning_rate=0.1, average=False, half=False)

        def __getitem__(self, step):
            return self.rows + step, torch.zeros(0)

    for name, crew in (("alone", ALONE), ("together", ranks)):
        torch.manual_seed(0)
        seen[name] = fit(Line(2, 1), Points(crew), 3, cpu, len, ranks=crew).network.weight.tolist()[0]

    corpus = load_corpus([Path(data)], folder / f"spool{ranks.rank}")
    attempt("dense", lambda: fitted("ts4net", "dense", steps=2))
    attempt("two-stage", lambda: fitted("oriented-rcnn", "two-stage", Slow, steps=99, minutes=0.01))
    attempt("broken", lambda: fitted("ts4net", "broken", Broken, steps=3))

    def train(output, log):
        recipe = folder / "recipe.toml"
        return skysift.train(data, output, model="dota-light", config=recipe, device="cpu", log=log).training[
            "steps"
        ]

    def stop(line):
        if "held-out images" in line:
            raise skysift.SkysiftError("stopped")

    attempt("stopped", lambda: train(folder / "run", stop))
    # They carry on as two machines, of which only the first has the checkpoint.
    run.join = lambda _: replace(ranks, local=0, machine=ranks.rank, neighbours=1)
    seen["log"] = []
    attempt("resumed", lambda: train(folder / ("other" if ranks.rank else "run"), seen["log"].append))
    (folder / f"seen{ranks.rank}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    if "TORCHELASTIC_RUN_ID" in os.environ:
        work(*sys.argv[1:])
    else:
        launch(*sys.argv[1:])
