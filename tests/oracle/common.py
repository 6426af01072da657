import torch
from torch import nn


def use_batch_statistics(module):
    module.eval()
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d | nn.BatchNorm3d):
            layer.train()
    return module


def class_logits(output):
    return torch.cat([torch.zeros_like(output), output], 1) if output.shape[1] == 1 else output
