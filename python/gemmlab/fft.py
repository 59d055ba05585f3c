"""`numpy.fft`, on gemmlab's arrays."""

import numpy

from ._modules import lend_names

lend_names(numpy.fft, globals())
