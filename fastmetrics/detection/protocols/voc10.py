"""PASCAL VOC from 2010: AP is the area under the envelope."""

import dataclasses

import numpy as np

from fastmetrics.detection.protocols import voc07

_RECALLS = np.linspace(0, 1, 101)  # only for the table of curves

PROTOCOL = dataclasses.replace(voc07.PROTOCOL, rules=voc07.PROTOCOL.rules._replace(ap="area", recalls=_RECALLS))
