"""expression_driver.fypp's PPO loss and attention, in the mirror and in plain PyTorch."""

import torch
from torch.nn import functional

import ftorch_optim as fo
from ftorch_optim import math


def mirror_ppo_loss(states, policy, critic, draws, noise):
    allowed = math.transpose(draws > math.minval(draws, 0, keepdim=True))
    taken = math.transpose(draws == math.maxval(draws, 0, keepdim=True))
    advantages = noise[0] - 0.5
    chances = math.softmax(math.merge(states @ policy, -1e9, allowed), 1)
    ratio = math.exp(math.log(chances.sum(1, taken)) - math.log(noise[1]))
    entropy = -(chances * math.log(math.clamp(chances, 1e-12))).sum(1)
    gain = math.min(ratio * advantages, math.clamp(ratio, 0.8, 1.2) * advantages)
    return -gain.mean() - 0.01 * entropy.mean() + 0.5 * fo.mse_loss(states @ critic, noise[2])


def pytorch_ppo_loss(states, policy, critic, draws, noise):
    forbidden = functional.one_hot(draws.argmin(0), len(draws)).bool()
    actor = torch.distributions.Categorical(logits=(states @ policy).masked_fill(forbidden, -1e9))
    ratio, advantages = actor.log_prob(draws.argmax(0)).exp() / noise[1], noise[0] - 0.5
    gain = torch.minimum(ratio * advantages, ratio.clamp(0.8, 1.2) * advantages)
    value_loss = functional.mse_loss(states @ critic, noise[2])
    return -gain.mean() - 0.01 * actor.entropy().mean() + 0.5 * value_loss


def mirror_attention(x, weights):
    def heads(weight):
        projected = x @ math.concatenate([weight, math.cos(3 * weight)], 1)
        return math.permute(math.reshape(projected, [x.shape[0], 2, 2]), [2, 0, 1])

    position = math.cumsum(0 * x[:, 0].detach() + 1)
    query, key, value = (heads(weights[:, :, i]) for i in range(3))
    scores = query @ math.transpose(key, 1, 2) / 2**0.5
    scores = math.merge(scores, -torch.inf, math.spread(position, 1, 1) >= position)
    return math.reshape(math.permute(math.softmax(scores, 2) @ value, [1, 2, 0]), x.shape)


def pytorch_attention(x, weights):
    projected = (x @ torch.cat([weight, (3 * weight).cos()], 1) for weight in weights.unbind(2))
    heads = (part.view(-1, 2, 2).transpose(0, 1) for part in projected)
    return (
        functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(0, 1).flatten(1)
    )


IN_MIRROR = {"ppo_loss": mirror_ppo_loss, "attention": mirror_attention}
IN_PYTORCH = {"ppo_loss": pytorch_ppo_loss, "attention": pytorch_attention}
