from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
import torch
from torch import nn

from sslvnet.imaging.retina import crop_retina
from sslvnet.inference.gradcam import evidence
from sslvnet.model.architecture import ARCHITECTURES
from sslvnet.model.network import SSLVNet
from tests.helpers import needs, retina


class CnnVote(nn.Module):
    def __init__(self, network):
        super().__init__()
        self.network = network

    def forward(self, pixels):
        head = self.network.head
        return head.vote(head.fuse(self.network.forward_features(pixels)))[:, 0]


def network_and_pixels(**changes):
    torch.manual_seed(0)
    network = SSLVNet(replace(ARCHITECTURES["tiny"], **changes)).eval()
    return network, torch.from_numpy(crop_retina(retina(), 224).pixels[None])


@pytest.mark.parametrize("attention", [True, False])
def test_maps_match_pytorch_grad_cam(attention):
    needs(find_spec("pytorch_grad_cam"), "grad-cam")
    from pytorch_grad_cam import GradCAM, HiResCAM
    from pytorch_grad_cam.utils.model_targets import ClassifierOutputTarget

    # Without lesion attention, every cell has the same gradient, so the two methods agree.
    class AtMapSize(HiResCAM if attention else GradCAM):
        def get_target_width_height(self, input_tensor):
            return 7, 7

    network, pixels = network_and_pixels(lesion_attention=attention)
    if attention:
        network.head.attention[-2].weight.data *= 30
        network.head.attention.register_forward_hook(lambda _, __, weights: weights.detach())
    with torch.no_grad():
        ours = evidence(network.head, network.forward_features(pixels))[0].relu().numpy()
    shown = np.flatnonzero(ours.max(axis=(1, 2)))
    assert len(shown) > 2
    with AtMapSize(CnnVote(network), [network.backbones["cnn"]]) as cam:
        for label in shown:
            theirs = cam(pixels.float().requires_grad_(), [ClassifierOutputTarget(label)])[0]
            heat = ours[label]
            np.testing.assert_allclose((heat - heat.min()) / np.ptp(heat), theirs, atol=2e-3)


def test_a_counted_spot_shows_in_the_retinopathy_map_alone():
    network, pixels = network_and_pixels(spot_counter=True)
    features = network.forward_features(pixels)
    features["cnn"] = torch.zeros_like(features["cnn"])
    features["cnn"][0, 0, 2, 5] = 1e-3
    network.head.spots.detect.weight.data[0, 0] = 1e4
    added = evidence(network.head, features)[0]
    assert added[1].argmax() == 2 * 7 + 5 and added[1].max() > 100 * added[2].abs().max()


def test_the_glaucoma_map_of_a_cupped_disc_peaks_on_it(bundled):
    pixels = crop_retina(retina(), 448).pixels
    disc = cv2.minMaxLoc(cv2.GaussianBlur(pixels[..., 1], (0, 0), 12))[3]
    cup = cv2.GaussianBlur(cv2.circle(np.zeros((448, 448)), disc, 26, 0.8, -1), (0, 0), 3)[
        ..., None
    ]
    cupped = (pixels * (1 - cup) + cup * (255, 235, 180)).astype(np.uint8)
    peak = cv2.minMaxLoc(cv2.resize(bundled.heat_map(cupped, "glaucoma"), (448, 448)))[3]
    assert np.hypot(*np.subtract(peak, disc)) < 48
