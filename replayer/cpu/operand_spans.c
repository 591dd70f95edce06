#include "replayer/cpu/operand_spans.h"

struct span_visit {
    const struct operand *operand;
    void (*visit)(void *context, uint64_t address, uint64_t size);
    void *context;
};

static void visit_run(void *context, struct run run)
{
    const struct span_visit *each = context;
    uint64_t width = element_bytes(each->operand->view.layout.type);
    size_t together = run.step == 1 ? run.count : 1;
    for (size_t i = 0; i < run.count; i += together)
        each->visit(each->context,
                    each->operand->address +
                        ((uint64_t)run.offset + i * (uint64_t)run.step) * width,
                    together * width);
}

/* The same elements, with the axes in the order that they lie in memory and without repeats. */
static struct layout in_address_order(struct layout layout)
{
    for (int i = 0; layout.vector_count <= 1 && i < layout.rank; i++) {
        layout.dims[i] = layout.strides[i] ? layout.dims[i] : 1;
        for (int at = i; at && layout.dims[at - 1] > 1 &&
                         (layout.dims[at] == 1 || layout.strides[at] > layout.strides[at - 1]);
             at--) {
            struct layout before = layout;
            layout.dims[at] = before.dims[at - 1];
            layout.strides[at] = before.strides[at - 1];
            layout.dims[at - 1] = before.dims[at];
            layout.strides[at - 1] = before.strides[at];
        }
    }
    return layout;
}

void operand_each_span(const struct operand *operand,
                       void (*visit)(void *context, uint64_t address, uint64_t size), void *context)
{
    if (!operand_bytes(operand))
        return;
    struct layout layout = in_address_order(operand->view.layout);
    if (operand->is_space || layout_is_dense(&layout) ||
        layout_count(&layout) > layout_extent(&layout))
        visit(context, operand->address, operand_bytes(operand));
    else
        layout_each_run(&layout, visit_run, &(struct span_visit){operand, visit, context});
}
