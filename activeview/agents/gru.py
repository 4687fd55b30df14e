"""A GRU layer with its gradient written out, which is quicker on short, narrow sequences."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


def gru(layer: Any, inputs: Tensor, state: Tensor | None) -> Tensor:
    """What an `nn.GRU` makes of inputs (steps, N, size), from a state (N, hidden) or zeros."""
    gates = functional.linear(inputs, layer.weight_ih_l0, layer.bias_ih_l0)
    return _Recurrence.apply(gates, layer.weight_hh_l0, layer.bias_hh_l0, state)


class _Recurrence(torch.autograd.Function):
    """Gates are (reset, keep, new), as in torch. No gradient reaches the first state."""

    @staticmethod
    def forward(ctx: Any, given: Tensor, weight: Tensor, bias: Tensor, state: Tensor | None) -> Any:
        steps, count, size = len(given), given.shape[1], weight.shape[1]
        recalled = torch.empty_like(given)
        switches = given.new_empty(steps, count, 2 * size)
        news, states = given.new_empty(steps, count, size), given.new_empty(steps + 1, count, size)
        ctx.first = int(state is None)  # the first step whose state is not zero
        if state is None:
            states[0].zero_()
            recalled[0] = bias
        else:
            states[0] = state
        by_step = zip(given, recalled, switches, news, strict=True)
        for step, (inputs, past, both, new) in enumerate(by_step):
            if step >= ctx.first:
                torch.addmm(bias, states[step], weight.T, out=past)
            torch.add(inputs[:, : 2 * size], past[:, : 2 * size], out=both).sigmoid_()
            torch.addcmul(inputs[:, 2 * size :], both[:, :size], past[:, 2 * size :], out=new)
            new.mul_(2).sigmoid_().mul_(2).sub_(1)  # tanh, which is slow on some CPUs
            torch.lerp(new, states[step], both[:, size:], out=states[step + 1])
        ctx.save_for_backward(weight, recalled, switches, news, states)
        return states[1:]

    @staticmethod
    def backward(ctx: Any, *outputs: Tensor) -> Any:
        weight, recalled, switches, news, states = ctx.saved_tensors
        size, (of_states,) = weight.shape[1], outputs
        of_given, of_recalled = torch.empty_like(recalled), torch.empty_like(recalled)
        of_state = of_states[-1]
        for step in reversed(range(len(news))):
            reset, keep = switches[step].chunk(2, dim=1)
            of_reset, of_keep, of_new = of_recalled[step].chunk(3, dim=1)
            kept, of_input = of_state * keep, of_given[step, :, 2 * size :]
            renewed = of_state - kept
            torch.ops.aten.tanh_backward(renewed, news[step], grad_input=of_input)
            torch.mul(of_input, reset, out=of_new)
            torch.mul(renewed, states[step + 1] - news[step], out=of_keep)
            torch.mul(of_input - of_new, reset * recalled[step, :, 2 * size :], out=of_reset)
            if step:
                of_state = kept.add_(of_states[step - 1]).addmm_(of_recalled[step], weight)
        of_given[..., : 2 * size] = of_recalled[..., : 2 * size]
        of_weight = of_recalled[ctx.first :].flatten(0, 1).T @ states[ctx.first : -1].flatten(0, 1)
        return of_given, of_weight, of_recalled.sum(dim=(0, 1)), None
