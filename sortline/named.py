"""One of the station file's jobs, loaded, and what it becomes with a taught model and more outlets."""

import logging
import time
from collections.abc import Mapping, Sequence
from functools import partial

from edge.backend import BackendName
from edge.errors import SortlineError
from edge.frame import Array
from edge.line.grader import Grader
from edge.line.job import Job
from edge.line.known_bad import KnownBad, usual_good_outlets
from edge.line.rules import Rules
from edge.model.file import ModelFile
from edge.model.inspector import Inspector, find_only, sample
from edge.model.parity import measure_parity
from edge.rig import Rig
from edge.station import Station
from edge.station.rules import Rule, check_rules, is_good, outlets_by_class
from edge.station.teaching import JobSettings
from edge.vision.prepare import Cut, Preprocessing
from sortline.loading import load_file, with_rig

_TURN_S = 0.02  # a lock is not fair, so the line is given time to take it
log = logging.getLogger("sortline")


class NamedJob:
    def __init__(self, station: Station, settings: JobSettings, backend: BackendName) -> None:
        self.settings, self._station = settings, station
        rig, file = Rig.read(station.rig) if station.rig else None, settings.model and ModelFile.read(settings.model)
        self.identity = file.identity if file else None  # of the file, whatever the station's rig
        station.model_copy(update={"rule": []}).check_model(file.manifest if file else None)  # `job` checks the rules
        self.check_outlets(settings.rule)
        self._pair_rig = rig if station.stereo else None
        file = file and with_rig(file, self._pair_rig, settings.model)
        self._grader = Grader(
            station.grading, settings.rule, rig, file.manifest.preprocessing if file else Preprocessing()
        )
        self.own = load_file(file, settings.model, backend) if file else None
        self.bits = station.camera[0].bits or (file.manifest.bits if file else None)
        self.known_bad = KnownBad(settings.known_bad or station.teaching.known_bad, station.stereo, self.bits)
        # Compiled before the first part.
        find_only(sample(96, 96))
        self._grader.warm_up(sample(96, 96))

    def taught(self, file: ModelFile) -> Inspector:
        """On the network that is loaded already, so there is no engine to build and nothing to compile."""
        file = with_rig(file, self._pair_rig, "the taught model")
        if not self.own or file.manifest.preprocessing != self.own.manifest.preprocessing:
            raise SortlineError(f"{self.settings.model} has changed since the station started; start it again")
        if not (parity := measure_parity(partial(_extract, self.own), file)).holds:
            raise SortlineError(
                f"the loaded network is too coarse for the taught model ({parity}); "
                f"run sortline export {self.settings.model} --precision fp32, and start again"
            )
        return self.own.with_head(file)

    def job(self, model: Inspector | None, outlets: Mapping[str, int]) -> Job:
        if not self.own or self.own.classes:  # a blank model's rules may name the classes to come
            check_rules(self.settings.rule, model.manifest if model else None)
        return Job(model, self.rules(model.classes if model else [], outlets), self._grader)

    def rules(self, classes: Sequence[str], outlets: Mapping[str, int]) -> Rules:
        """The station file's rules have the last word on the classes that they name."""
        failsafe, named, added = self._station.line.failsafe_outlet, outlets_by_class(self.settings.rule), []
        for label in classes:
            # No rule that was written for any class may take one that its writer did not know of.
            if label not in named and (label in outlets or (self.own and label not in self.own.classes)):
                rule = Rule(label=[label], outlet=outlets.get(label, failsafe))
                try:
                    self.check_outlets([rule] if label in outlets else [])
                except SortlineError as error:
                    log.warning("Warning: %r takes the fail-safe outlet, since %s.", label, error)
                    rule = Rule(label=[label], outlet=failsafe)
                added.append(rule)
        return Rules([*added, *self.settings.rule], failsafe)

    def good_outlets(self, rules: Rules) -> frozenset[int]:
        given = self.settings.good_outlets or self._station.teaching.good_outlets
        return frozenset(given) if given else usual_good_outlets(rules)

    def rejected(self, classes: Sequence[str], outlets: Mapping[str, int]) -> list[str]:
        """Those that reach no good outlet, on a line that has one."""
        good = self.good_outlets(rules := self.rules(classes, outlets))
        return [label for label in classes if good and not is_good(label) and good.isdisjoint(rules.outlets(label))]

    def passes_known_bad(self, job: Job) -> str | None:
        return self.known_bad.passed_by(job, self.good_outlets(job.rules))

    def check_outlets(self, rules: Sequence[Rule]) -> None:
        try:
            self._station.check_outlets(list(rules))
        except ValueError as error:
            raise SortlineError(str(error)) from error


def _extract(model: Inspector, cuts: Sequence[Cut]) -> Array:
    time.sleep(_TURN_S)
    with model.lock:
        return model.extract(cuts)
