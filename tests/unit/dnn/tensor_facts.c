/* Reads a count and that many tensors; prints the extent of each and whether it is dense. */
#include "tests/unit/dnn/numbers.h"

int main(void)
{
    for (int left = next_int(); left > 0; left--) {
        struct dnn_tensor tensor = next_tensor();
        printf("%llu %d\n", (unsigned long long)dnn_extent(&tensor), dnn_is_dense(&tensor));
    }
    return 0;
}
