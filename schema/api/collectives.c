#include "schema/api/collectives.h"

#include "base/prefix.h"

/* How many shares of `count` elements a buffer holds. */
enum shares {
    NONE,
    ONE,
    ONE_AT_ROOT,
    ALL,
    ALL_AT_ROOT,
};

/* A name that starts another comes after it. */
static const struct pattern {
    const char *prefix;
    enum shares sent, received;
} patterns[] = {
    [COLLECTIVE_ALL_REDUCE] = {"ncclAllReduce", ONE, ONE},
    [COLLECTIVE_REDUCE_SCATTER] = {"ncclReduceScatter", ALL, ONE},
    [COLLECTIVE_REDUCE] = {"ncclReduce", ONE, ONE_AT_ROOT},
    [COLLECTIVE_ALL_GATHER] = {"ncclAllGather", ONE, ALL},
    [COLLECTIVE_ALL_TO_ALL] = {"ncclAlltoAll", ALL, ALL},
    [COLLECTIVE_BROADCAST] = {"ncclB", ONE_AT_ROOT, ONE},
    [COLLECTIVE_GATHER] = {"ncclGather", ONE, ALL_AT_ROOT},
    [COLLECTIVE_SCATTER] = {"ncclScatter", ALL_AT_ROOT, ONE},
    [COLLECTIVE_SEND] = {"ncclSend", ONE, NONE},
    [COLLECTIVE_RECEIVE] = {"ncclRecv", NONE, ONE},
};

enum collective_kind collective_kind_of(const struct api_function *function)
{
    enum collective_kind kind = 0;
    while (kind < COLLECTIVE_RECEIVE && !has_prefix(function->symbol, patterns[kind].prefix))
        kind++;
    return kind;
}

unsigned collective_element_bytes(uint64_t type)
{
    static const uint8_t widths[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
    return type < sizeof widths ? widths[type] : 0;
}

static uint64_t count_shares(enum shares shares, bool is_root, int ranks)
{
    if (shares == NONE || (!is_root && (shares == ONE_AT_ROOT || shares == ALL_AT_ROOT)))
        return 0;
    return shares >= ALL ? (uint64_t)ranks : 1;
}

struct transfer transfer_of(const struct api_function *function, int rank, int ranks,
                            uint64_t (*word_of)(const void *call, enum api_role role),
                            const void *call)
{
    struct transfer transfer = {.kind = collective_kind_of(function), .to = word_of(call, ROLE_TO)};
    const struct pattern *pattern = &patterns[transfer.kind];
    transfer.from =
        function->role_positions[ROLE_FROM] < 0 ? transfer.to : word_of(call, ROLE_FROM);
    uint64_t count = word_of(call, ROLE_COUNT);
    unsigned width = collective_element_bytes(word_of(call, ROLE_ELEMENT));
    if (rank < 0 || rank >= ranks)
        transfer.flaw = "its communicator is not known";
    else if (!width)
        transfer.flaw = "its data type is not known";
    else if (count > INT64_MAX / width / (uint64_t)ranks)
        transfer.flaw = "its count cannot be right";
    if (transfer.flaw)
        return transfer;

    bool is_root = (int)word_of(call, ROLE_PEER) == rank;
    transfer.share_bytes = count * width;
    transfer.sent_bytes = transfer.share_bytes * count_shares(pattern->sent, is_root, ranks);
    transfer.received_bytes =
        transfer.share_bytes * count_shares(pattern->received, is_root, ranks);
    transfer.is_own_data = transfer.kind == COLLECTIVE_BROADCAST && is_root;
    return transfer;
}
