"""Synchronous sweeps on a GPU. The host proves what they find, and takes over if they crawl."""

from dataclasses import replace

from mdpkit.control.context import Context
from mdpkit.hardware.cuda import Device, reporting_failures
from mdpkit.methods.iteration import Proposal, RateEstimate, Status, StoppingRule, estimate
from mdpkit.methods.truncated_policy_iteration import truncated_policy_iteration
from mdpkit.methods.value_iteration import value_iteration
from mdpkit.operators.device import DeviceRows
from mdpkit.operators.protocol import Explicit
from mdpkit.runtime import tuning


def on_device(
    operator: Explicit, start: Proposal, rule: StoppingRule, context: Context
) -> Proposal:
    device, method = Device(), context.settings.method
    trial, projected = tuning.DEVICE_TRIAL
    one_pass = operator.work + 10 * tuning.CALL_WORK

    def crawling(rate: RateEstimate, remaining: float) -> bool:
        return rate.work > trial * one_pass and remaining > projected * one_pass

    with reporting_failures():
        there = DeviceRows(operator.equation, device)
        first, policy = (None if part is None else device.upload(part) for part in start[:2])
        begun = Proposal(first, policy)
        if not isinstance(rule.absolute, float):
            rule = replace(rule, absolute=device.upload(rule.absolute))
        sweeps = value_iteration if method == "value_iteration" else truncated_policy_iteration
        found = sweeps(there, begun, rule, context, crawling if method == "auto" else None)
        operator.work_done += there.work_done
        if found.backup is None:
            return start._replace(status=Status.SLOW)
        values = found.backup.values if found.status is Status.REACHED else estimate(found.backup)
        return Proposal(device.download(values), status=found.status)
