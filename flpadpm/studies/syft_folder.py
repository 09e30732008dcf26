"""The Syft folder as one party uses it. Every call to PySyft is here.

The packages that it imports work on files alone. PySyft's sync client is never loaded.
"""

import io
import logging
import re
import shutil
import tempfile
from contextlib import redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from pydantic import BaseModel
from syft_datasets.dataset_manager import SHARE_WITH_ANY, SyftDatasetManager
from syft_job import JobClient, JobInfo, JobState, JobStatus, JobSubmissionMetadata, SyftJobConfig
from syft_job.job_storage import JobRef, JobStorage
from syft_permissions import PERMISSION_FILE_NAME, RuleSet

from flpadpm.studies import untrusted
from flpadpm.studies.guarantee import Guarantee
from flpadpm.studies.script import plan_in, script_of
from flpadpm_proto.federation_pb2 import Plan
from institution_node.state.approvals import plan_digest
from presentation.failure import BadInput
from privacy.budget.ledger import now

log = logging.getLogger(__name__)

_DATASET = "flpadpm"
_RESULT = "guarantee.json"
_PROTOCOL = "1"  # of the library's layout of jobs
_ADDRESS = r"\w[\w.+'-]{0,63}@[\w.-]{1,180}"
_JOB_NAME = r"flpadpm-[\d.-]{1,40}"
_MAX_JOBS = 10_000


@dataclass(frozen=True)
class Request:
    datasite: str
    sender: str  # as the folder has it, which proves nothing
    name: str
    plan: Plan

    @property
    def id(self) -> str:
        return f"{self.sender}/{self.name}"

    @property
    def digest(self) -> str:
        return plan_digest(self.plan)


class Answer(BaseModel, frozen=True):
    status: str
    reason: str | None = None
    guarantee: Guarantee | None = None


def checked_address(address: str) -> str:
    """It becomes the name of a folder."""
    if not re.fullmatch(_ADDRESS, address, re.ASCII):
        raise BadInput(f"{address!r} is not a datasite's address, such as steward@example.org.")
    return address


class SyftFolder:
    def __init__(self, root: Path, email: str) -> None:
        self.root, self.email = root.resolve(), checked_address(email)
        self._config = SyftJobConfig(syftbox_folder=self.root, current_user_email=email)
        self._jobs = JobStorage(self._config)

    def publish(self, mock: Path, card: Path, summary: str) -> Path:
        """Put the dataset in place of any earlier one, and return the mock's folder."""
        self._check_permissions()
        for side in ("public", "private"):
            untrusted.check_unlinked(self.root, earlier := self._dataset(self.email, side))
            if earlier.exists():
                shutil.rmtree(earlier)
        datasets = SyftDatasetManager(self.root, self.email)
        # The library copies the private data into the folder too, so it is given none.
        with tempfile.TemporaryDirectory() as nothing:
            datasets.create(_DATASET, mock, nothing, summary, card, users=SHARE_WITH_ANY)
        return self._dataset(self.email, "public")

    def publishers(self) -> list[str]:
        return [site for site in self.datasites() if self._dataset(site, "public").is_dir()]

    def datasites(self) -> list[str]:
        self._check_root()
        names = (path.name for path in self.root.iterdir())
        return sorted(name for name in names if re.fullmatch(_ADDRESS, name, re.ASCII))

    def submit(self, plan: Plan, datasites: list[str]) -> None:
        name = f"flpadpm-{datetime.now(UTC):%Y%m%d-%H%M%S.%f}"
        for datasite in datasites:
            ref = JobRef(datasite, self.email, name, _PROTOCOL)
            untrusted.check_unlinked(self.root, self._jobs.submission_dir(ref))
        client = self._client()
        for datasite in datasites:
            client.submit_bash_job(datasite, script_of(plan), name)

    def requests(self, datasite: str) -> list[Request]:
        """One that cannot be read is passed over, so that it does not hide the others."""
        self._check_root()
        inbox = self._config.get_all_submissions_dir(datasite)
        untrusted.check_unlinked(self.root, inbox)
        refs = list(islice(self._jobs.iter_submission_refs(datasite), _MAX_JOBS + 1))
        if len(refs) > _MAX_JOBS:
            raise BadInput(f"{inbox} holds more than {_MAX_JOBS:,} jobs. Remove the old ones.")
        found = []
        for ref in refs:
            if re.fullmatch(_JOB_NAME, ref.job_name) and ref.protocol_version == _PROTOCOL:
                try:
                    sender = checked_address(ref.ds_email)
                    script = self._jobs.submission_dir(ref) / "run.sh"
                    plan = untrusted.read(self.root, script, plan_in)
                    found.append(Request(datasite, sender, ref.job_name, plan))
                except BadInput as fault:
                    log.warning("Passed over a request. %s", fault)
        return found

    def answer(self, request: Request) -> Answer:
        review = self._jobs.review_dir(_ref(request.datasite, request.id))
        if not (review / "state.yaml").exists():
            return Answer(status=JobStatus.PENDING.value)
        state = untrusted.read_yaml(self.root, review / "state.yaml", JobState)
        guarantee = None
        if state.status is JobStatus.DONE:
            result = review / "outputs" / _RESULT
            guarantee = untrusted.read(self.root, result, Guarantee.model_validate_json)
        if state.status is JobStatus.PENDING and state.approved_at:
            return Answer(status="approved")
        return Answer(status=state.status.value, reason=state.review_reason, guarantee=guarantee)

    def approve(self, request_id: str) -> None:
        """The job stays pending: PySyft's runner would execute one that is marked approved."""
        state = JobState(status=JobStatus.PENDING, approved_by=self.email, approved_at=now())
        self._jobs.write_state(self._writable(request_id), state)

    def reject(self, request_id: str, reason: str | None) -> None:
        with redirect_stdout(io.StringIO()):
            self._pending(request_id).reject(reason)

    def deposit(self, request_id: str, guarantee: Guarantee) -> Path:
        job = self._pending(request_id)
        self._check_permissions()
        with tempfile.TemporaryDirectory() as scratch, redirect_stdout(io.StringIO()):
            (result := Path(scratch, _RESULT)).write_text(guarantee.model_dump_json(indent=2))
            deposited = Path(job.accept_by_depositing_result(str(result)))
        job.share_outputs([job.submitted_by])
        return deposited

    def _pending(self, request_id: str) -> JobInfo:
        """The node's state says where a request stands, so the job's own files are not read."""
        ref = self._writable(request_id)
        about = JobSubmissionMetadata(
            name=ref.job_name,
            submitted_by=ref.ds_email,
            datasite_email=self.email,
            submitted_at=now(),
        )
        return JobInfo(about, JobState(status=JobStatus.PENDING), self.email, self._client(), ref)

    def _writable(self, request_id: str) -> JobRef:
        self._check_root()
        ref = _ref(self.email, request_id)
        for name in ("state.yaml", f"outputs/{_RESULT}", f"outputs/{PERMISSION_FILE_NAME}"):
            untrusted.check_unlinked(self.root, path := self._jobs.review_dir(ref) / name)
            if path.is_dir():  # The library would copy into it, unchecked.
                raise BadInput(f"{path} is a folder, where a file belongs. Remove it.")
        return ref

    def _client(self) -> JobClient:
        with redirect_stdout(io.StringIO()):
            return JobClient(self._config)

    def _dataset(self, datasite: str, side: str) -> Path:
        return self.root / datasite / side / "syft_datasets" / _DATASET

    def _check_root(self) -> None:
        if not self.root.is_dir():
            raise BadInput(f"{self.root} is not a folder. Give the shared Syft folder with --syft.")

    def _check_permissions(self) -> None:
        """To grant one permission the library loads every such file, in the inbox too."""
        self._check_root()
        untrusted.check_unlinked(self.root, self.root / self.email)
        for path in (self.root / self.email).rglob(PERMISSION_FILE_NAME):
            untrusted.read_yaml(self.root, path, RuleSet)


def _ref(datasite: str, request_id: str) -> JobRef:
    return JobRef(datasite, *request_id.split("/"), _PROTOCOL)
