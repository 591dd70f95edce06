/* Operations whose tensors are known, but that have no reference. */
#include "replayer/cpu/dnn/backend/node.h"

const struct node_kind without_reference = {0};

const struct descriptor_kind signal_kind = {
    "signal",
    RULES(SETTING(OPERATION_SIGNAL_MODE, SIGNAL_MODE, 0), SETTING(OPERATION_SIGNAL_VALUE, INT64, 0),
          INPUT(SIGNAL_XDESC, "x", 0), OUTPUT(SIGNAL_YDESC, "y", 0),
          OUTPUT(SIGNAL_FLAGDESC, "flag", 0)),
    .node = &without_reference,
};

const struct descriptor_kind quantize_kind = {
    "block scale quantisation",
    RULES(SETTING(OPERATION_BLOCK_SCALE_QUANTIZE_MATH_PREC, DATA_TYPE, 0),
          SETTING(OPERATION_BLOCK_SCALE_QUANTIZE_BLOCK_SIZE, INT32, MANY),
          INPUT(BLOCK_SCALE_QUANTIZE_XDESC, "x", REQUIRED),
          OUTPUT(BLOCK_SCALE_QUANTIZE_YDESC, "y", REQUIRED),
          OUTPUT(BLOCK_SCALE_QUANTIZE_SCALE_DESC, "scale", REQUIRED)),
    .node = &without_reference,
};

const struct descriptor_kind dequantize_kind = {
    "block scale dequantisation",
    RULES(SETTING(OPERATION_BLOCK_SCALE_DEQUANTIZE_MATH_PREC, DATA_TYPE, 0),
          SETTING(OPERATION_BLOCK_SCALE_DEQUANTIZE_BLOCK_SIZE, INT32, MANY),
          INPUT(BLOCK_SCALE_DEQUANTIZE_XDESC, "x", REQUIRED),
          OUTPUT(BLOCK_SCALE_DEQUANTIZE_YDESC, "y", REQUIRED),
          INPUT(BLOCK_SCALE_DEQUANTIZE_SCALE_DESC, "scale", REQUIRED),
          SETTING(OPERATION_BLOCK_SCALE_DEQUANTIZE_NEG_SCALE, BOOLEAN, 0)),
    .node = &without_reference,
};

const struct descriptor_kind expand_band_kind = {
    "band matrix expansion",
    RULES(SETTING(OPERATION_EXPAND_BAND_MATRIX_LOWER_BANDWIDTH, INT64, 0),
          SETTING(OPERATION_EXPAND_BAND_MATRIX_UPPER_BANDWIDTH, INT64, 0),
          SETTING(OPERATION_EXPAND_BAND_MATRIX_AXIS, INT64, 0),
          SETTING(OPERATION_EXPAND_BAND_MATRIX_PAD_VALUE, FLOAT, 0),
          INPUT(EXPAND_BAND_MATRIX_XDESC, "x", REQUIRED),
          OUTPUT(EXPAND_BAND_MATRIX_YDESC, "y", REQUIRED),
          INPUT(EXPAND_BAND_MATRIX_KV_TOKEN_OFFSET_DESC, "token offsets", 0),
          INPUT(EXPAND_BAND_MATRIX_SPECULATIVE_MASK_DESC, "mask", 0)),
    .node = &without_reference,
};

const struct descriptor_kind contract_band_kind = {
    "band matrix contraction",
    RULES(SETTING(OPERATION_CONTRACT_BAND_MATRIX_LOWER_BANDWIDTH, INT64, 0),
          SETTING(OPERATION_CONTRACT_BAND_MATRIX_UPPER_BANDWIDTH, INT64, 0),
          SETTING(OPERATION_CONTRACT_BAND_MATRIX_AXIS, INT64, 0),
          SETTING(OPERATION_CONTRACT_BAND_MATRIX_PAD_VALUE, FLOAT, 0),
          INPUT(CONTRACT_BAND_MATRIX_XDESC, "x", REQUIRED),
          OUTPUT(CONTRACT_BAND_MATRIX_YDESC, "y", REQUIRED),
          SETTING(OPERATION_CONTRACT_BAND_MAX_TOKEN_VALUE, INT64, 0)),
    .node = &without_reference,
};

const struct descriptor_kind grouped_matmul_kind = {
    "grouped matmul",
    RULES(SETTING(OPERATION_MOE_GROUPED_MATMUL_MODE, MOE_GROUPED_MATMUL_MODE, 0),
          SETTING(OPERATION_MOE_GROUPED_MATMUL_MATH_PREC, DATA_TYPE, 0),
          SETTING(OPERATION_MOE_GROUPED_MATMUL_TOP_K, INT32, 0),
          INPUT(MOE_GROUPED_MATMUL_TOKEN_DESC, "tokens", REQUIRED),
          INPUT(MOE_GROUPED_MATMUL_WEIGHT_DESC, "weights", REQUIRED),
          INPUT(MOE_GROUPED_MATMUL_FIRST_TOKEN_OFFSET_DESC, "first tokens", 0),
          INPUT(MOE_GROUPED_MATMUL_TOKEN_INDEX_DESC, "token indices", 0),
          INPUT(MOE_GROUPED_MATMUL_TOKEN_KS_DESC, "token ranks", 0),
          OUTPUT(MOE_GROUPED_MATMUL_OUTPUT_DESC, "output", REQUIRED)),
    .node = &without_reference,
};
