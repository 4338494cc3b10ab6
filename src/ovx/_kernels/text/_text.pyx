# cython: binding=False
"""The text kernels, which convert documents to CSR rows without the GIL.

    document --normalize--> UTF-8 --tokenize--> words or characters
             --n-grams--> terms --look up--> counts --weight--> CSR row

After tokenization each n-gram is one contiguous span of bytes, so no string is created
for it. Python first applies the vectorizer settings that these kernels do not support,
and passes in either text or tokens: see `ovx._text.analyzer_config`.
"""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_GetItem
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.math cimport NAN, fabs, isfinite, isnan, log, sqrt
from libc.stdint cimport (
    INT32_MAX,
    int32_t,
    int64_t,
    uint16_t,
    uint32_t,
    uint64_t,
    uint8_t,
)
from libc.string cimport memcpy, memmove, memset

from ovx._core cimport RawCsr
from ovx._kernels.core.buffer cimport ByteBuffer
from ovx._kernels.core.constants cimport (
    CASED,
    CASE_IGNORABLE,
    MAX_DOCUMENT_BYTES,
    SPACE_CLASS,
    WORD_CLASS,
)
from ovx._kernels.core.cpython_api cimport (
    PySequence_Fast_ITEMS,
    PyUnicode_DATA,
    PyUnicode_IS_ASCII,
    PyUnicode_KIND,
)
from ovx._kernels.core.intrinsics cimport count_trailing_zeros, prefetch
from ovx._kernels.core.strings cimport (
    BYTES_KEY,
    ArrowStringView,
    ByteSpan,
    HashSlot,
    InternTable,
    encode_utf8,
    load_uint32,
    load_uint64,
)

import numpy as np

cnp.import_array()

include "documents.pxi"
include "normalizer.pxi"
include "tokenizer.pxi"
include "vocabulary.pxi"
include "csr_builder.pxi"
include "ngram_counter.pxi"
