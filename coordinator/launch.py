"""`coordinator run`, from its settings to the saved θ_D."""

import asyncio
import logging
import secrets
import signal
import threading
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

from coordinator.enrolment import enrolled_identity, holding_default_folder, state_folder
from coordinator.plan import LABEL_NAMES, requested_plan, run_to_take_up, with_label
from coordinator.reports.export import save_shared
from coordinator.rounds import loop, waiting
from coordinator.rounds.roster import Roster
from coordinator.rounds.suspensions import hold_after_restart
from coordinator.service import serving
from coordinator.settings import Settings
from coordinator.store import RunStore, Status, StoredRun, open_store
from flpadpm_proto.federation_pb2 import Plan
from models import catalogue
from presentation.failure import BadInput, Failure
from presentation.imports import lasting_imports
from privacy.state_folder import locked
from privacy.trust.certificate import Role
from privacy.trust.identity import Identity
from privacy.trust.membership import Membership, default_folder
from privacy.trust.tls import Address

log = logging.getLogger(__name__)

_MODELS = "models"


@dataclass(frozen=True)
class Result:
    run: str
    model: str
    label: str
    rounds: int
    rounds_done: int  # fewer than planned if the members' allowances ran out
    already_finished: bool
    path: Path


def coordinate(settings: Settings) -> Result:
    """Start a run or resume it, and see it to its end."""
    request, address = requested_plan(settings), Address.parse(settings.listen)
    if settings.federation is None and not address.is_loopback:
        raise BadInput(
            f"The default membership folder serves one machine, and {address} is not a loopback "
            "address. Make the consortium's folder with coordinator init, and give --federation."
        )
    state = state_folder(settings.state)
    with locked(state), open_store(state) as store:
        try:
            run = run_to_take_up(store.latest_run(), request, new=settings.new)
            return asyncio.run(_coordinate(settings, request, run, address, state, store))
        except (KeyboardInterrupt, asyncio.CancelledError):
            run = store.latest_run()
            if run and run.status is Status.UNFINISHED:
                raise Failure(
                    f"Stopped with {run.rounds_done} of {run.plan.rounds} rounds of run {run.id} "
                    "saved. The same command resumes it."
                ) from None
            raise Failure(
                f"Stopped, with no run in progress. Any finished θ_D is in {state / _MODELS}"
            ) from None


async def _coordinate(
    settings: Settings,
    request: Plan,
    run: StoredRun | None,
    address: Address,
    state: Path,
    store: RunStore,
) -> Result:
    _cancel_on_sigterm()
    already_finished = run is not None and run.status is Status.FINISHED
    run_id = run.id if run else f"{time.strftime('%Y%m%d')}-{secrets.token_hex(6)}"
    roster = Roster(store, Membership(settings.federation or default_folder()), run_id, run)
    if settings.federation:
        identity = enrolled_identity(settings.federation, state)
    else:
        identity = Identity.open(state, None, Role.COORDINATOR)
    async with AsyncExitStack() as stack:
        address = await stack.enter_async_context(serving(address, identity, roster))
        if settings.federation is None:
            stack.enter_context(holding_default_folder(identity))
        folder, fingerprint = roster.membership.folder, roster.membership.fingerprint()
        log.info("Listening on %s. Membership folder: %s (%s).", address, folder, fingerprint)
        if run is None:
            run = await _start(roster, store, settings, request)
        elif already_finished:
            log.info("Run %s has finished this plan. Add --new to spend budget on another.", run.id)
        else:
            log.info("Resuming run %s after round %d.", run.id, run.rounds_done)
            if run.rounds_done < run.plan.rounds:
                await roster.until(lambda: False, hold_after_restart(state, run))
                await waiting.await_return(roster, store, settings)
        if not already_finished:
            run = await _finish(roster, store, settings, run)
        path = state / _MODELS / f"{run.id}.safetensors"
        save_shared(run, store.shared(run.id), path)
        await waiting.await_receipts(roster, store, settings)
    plan, label = run.plan, LABEL_NAMES[run.plan.label]
    return Result(run.id, plan.model, label, plan.rounds, run.rounds_done, already_finished, path)


async def _start(roster: Roster, store: RunStore, settings: Settings, request: Plan) -> StoredRun:
    # It takes seconds to import torch, and nodes can arrive meanwhile.
    build = lasting_imports()(catalogue.initial_shared)
    building = asyncio.get_running_loop().run_in_executor(None, build, request.model, request.seed)
    await waiting.await_start(roster, store, settings)
    declarations = [link.hello.declaration for link in roster.trainers()]
    parameters = await building
    plan = with_label(request, declarations)
    shapes = {name: list(values.shape) for name, values in parameters.items()}
    run = StoredRun(roster.run_id, Status.UNFINISHED, request, plan, settings.new, shapes, 0)
    store.start_run(run, b"".join(values.astype("<f4").tobytes() for values in parameters.values()))
    label = LABEL_NAMES[plan.label]
    log.info("Starting run %s: %s, %d rounds, %s labels.", run.id, plan.model, plan.rounds, label)
    roster.announce(run)
    return run


async def _finish(roster: Roster, store: RunStore, settings: Settings, run: StoredRun) -> StoredRun:
    await waiting.await_joining(roster, settings)
    await loop.train(roster, store, settings, run)
    run = store.finish_run(run.id)
    if run.rounds_done < run.plan.rounds:
        log.warning(
            "The run ends after %d of %d rounds: fewer than %d members have any allowance left. "
            "Its θ_D so far is the result.",
            *(run.rounds_done, run.plan.rounds, settings.min_nodes),
        )
    roster.announce(run)
    return run


def _cancel_on_sigterm() -> None:
    """As asyncio does for Ctrl-C, so that the run stops at an `await` and closes its server."""
    task = asyncio.current_task()
    if task and threading.current_thread() is threading.main_thread():
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
