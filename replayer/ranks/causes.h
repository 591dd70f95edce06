/* Tells the ranks that failed by themselves from those that only met another's failure. */
#pragma once

#include "replayer/ranks/party.h"

struct cause {
    struct party *first; /* NULL when there is none, or it cannot be told */
    bool is_explained;   /* by that rank, or by a deadlock */
    bool is_doubtful;    /* ranks disagree, and either side may be wrong */
    enum rank_basis basis;
};

/* Adds to the nodes' reports what only the ranks together show, and takes the echoes out. */
struct cause find_cause(parties *all, bool is_all_here);

/* Needs find_cause(). */
enum rank_state party_state(const struct party *party);
