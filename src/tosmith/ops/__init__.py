"""Building blocks that every frontend shares: NumPy's broadcasting, any rank, any element type."""

from tosmith.ops.activations import *  # noqa: F403
from tosmith.ops.bits import *  # noqa: F403
from tosmith.ops.control import *  # noqa: F403
from tosmith.ops.convolution import *  # noqa: F403
from tosmith.ops.division import *  # noqa: F403
from tosmith.ops.einsum import *  # noqa: F403
from tosmith.ops.elementwise import *  # noqa: F403
from tosmith.ops.fourier import *  # noqa: F403
from tosmith.ops.functions import *  # noqa: F403
from tosmith.ops.indexing import *  # noqa: F403
from tosmith.ops.linalg import *  # noqa: F403
from tosmith.ops.matrices import *  # noqa: F403
from tosmith.ops.normalization import *  # noqa: F403
from tosmith.ops.padding import *  # noqa: F403
from tosmith.ops.pooling import *  # noqa: F403
from tosmith.ops.rearranging import *  # noqa: F403
from tosmith.ops.recurrent import *  # noqa: F403
from tosmith.ops.reduction import *  # noqa: F403
from tosmith.ops.remainders import *  # noqa: F403
from tosmith.ops.resizing import *  # noqa: F403
from tosmith.ops.running import *  # noqa: F403
from tosmith.ops.scanning import *  # noqa: F403
from tosmith.ops.scattering import *  # noqa: F403
from tosmith.ops.shaping import *  # noqa: F403
from tosmith.ops.sorting import *  # noqa: F403
from tosmith.ops.trigonometry import *  # noqa: F403
