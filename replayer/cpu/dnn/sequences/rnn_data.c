#include "replayer/cpu/dnn/sequences/rnn_data.h"

#include <inttypes.h>

#include "replayer/cpu/math/estimate.h"
#include "replayer/cpu/reference/sizes.h"

enum {
    MAX_STEPS = 65535,
    MAX_SHOWN_LENGTHS = 8,
};

static bool is_padded(const struct sequences *sequences)
{
    return sequences->order != CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED;
}

struct layout sequences_layout(const struct sequences *s)
{
    enum element type = element_of_cudnn(s->type);
    if (!is_padded(s))
        return layout_packed(type, 2, (int64_t[]){s->rows, s->width});
    return s->order == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED
               ? layout_packed(type, 3, (int64_t[]){s->batch, s->steps, s->width})
               : layout_packed(type, 3, (int64_t[]){s->steps, s->batch, s->width});
}

static void finish(void *object)
{
    free(((cudnnRNNDataDescriptor_t)object)->lengths);
}

static void describe(const void *object, struct text *text)
{
    static const char *const orders[] = {"time-major", "packed", "batch-major"};
    const struct cudnnRNNDataStruct *data = object;
    const struct sequences *s = &data->sequences;
    if (!s->batch)
        return;
    text_add(text, "%s %s, %d steps, batch %d, width %d", type_name(s->type), orders[s->order],
             s->steps, s->batch, s->width);
    if (s->rows == (int64_t)s->steps * s->batch)
        return;
    for (int i = 0; i < s->batch && i < MAX_SHOWN_LENGTHS; i++)
        text_add(text, "%s%d", i ? "," : ", lengths [", data->lengths[i]);
    text_add(text, "%s]", s->batch > MAX_SHOWN_LENGTHS ? ",..." : "");
}

static bool find_layout(const void *object, struct layout *layout)
{
    const struct sequences *sequences = &((const struct cudnnRNNDataStruct *)object)->sequences;
    *layout = sequences_layout(sequences);
    return sequences->batch;
}

const struct object_class rnn_data_class = {sizeof(struct cudnnRNNDataStruct), .finish = finish,
                                            .describe = describe, .layout = find_layout};

static enum outcome take_lengths(struct sequences *sequences, const int *lengths)
{
    int longest = 0;
    int empty = -1;
    for (int i = 0; i < sequences->batch; i++) {
        REQUIRE(lengths[i] >= 0 && lengths[i] <= sequences->steps,
                "seqLengthArray[%d] is %d, and maxSeqLength is %d", i, lengths[i],
                sequences->steps);
        empty = empty < 0 && !lengths[i] ? i : empty;
        sequences->is_sorted &= i == 0 || lengths[i] <= lengths[i - 1];
        sequences->rows += lengths[i];
        sequences->digest = key_with_number(sequences->digest, lengths[i]);
        longest = lengths[i] > longest ? lengths[i] : longest;
    }
    if (is_padded(sequences)) {
        REQUIRE(empty < 0 || reference_recorded() != RECORDED_FAILURE,
                "seqLengthArray[%d] is 0, and older cuDNNs take no empty sequence", empty);
        return OUTCOME_DONE;
    }
    REQUIRE(longest == sequences->steps,
            "maxSeqLength is %d, but in the packed layout it must be the longest length, %d",
            sequences->steps, longest);
    REQUIRE_IN_SOME_VERSIONS(empty < 0,
                             "seqLengthArray[%d] is 0, which the packed layout cannot take", empty);
    REQUIRE_IN_SOME_VERSIONS(sequences->is_sorted,
                             "the packed layout needs seqLengthArray in descending order");
    return OUTCOME_DONE;
}

enum outcome reference_cudnnSetRNNDataDescriptor(cudnnRNNDataDescriptor_t data,
                                                 cudnnDataType_t dataType,
                                                 cudnnRNNDataLayout_t layout, int maxSeqLength,
                                                 int batchSize, int vectorSize,
                                                 const int *seqLengthArray, void *paddingFill)
{
    struct sequences wanted = {dataType,  layout,     maxSeqLength,
                               batchSize, vectorSize, .is_sorted = true};
    REQUIRE_POSITIVE(maxSeqLength);
    REQUIRE_POSITIVE(batchSize);
    REQUIRE_POSITIVE(vectorSize);
    REQUIRE_ENUM(layout, CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED);
    CHECK(check_floating(dataType, "dataType"));
    REQUIRE_SUPPORT(maxSeqLength <= MAX_STEPS, "maxSeqLength is %d, and the limit is %d",
                    maxSeqLength, MAX_STEPS);
    CHECK(take_lengths(&wanted, seqLengthArray));
    wanted.has_fill = paddingFill;
    wanted.fill = paddingFill ? element_load(element_of_cudnn(dataType), paddingFill) : 0;
    finish(data);
    *data = (struct cudnnRNNDataStruct){
        wanted, must_copy(seqLengthArray, (size_t)batchSize * sizeof *seqLengthArray)};
    return OUTCOME_DONE;
}

enum outcome reference_cudnnGetRNNDataDescriptor(cudnnRNNDataDescriptor_t data,
                                                 cudnnDataType_t *dataType,
                                                 cudnnRNNDataLayout_t *layout, int *maxSeqLength,
                                                 int *batchSize, int *vectorSize,
                                                 int arrayLengthRequested, int *seqLengthArray,
                                                 void *paddingFill)
{
    const struct sequences *sequences = &data->sequences;
    REQUIRE(seqLengthArray || arrayLengthRequested <= 0,
            "seqLengthArray is NULL, but arrayLengthRequested is %d", arrayLengthRequested);
    REQUIRE_IN_SOME_VERSIONS(paddingFill, "paddingFill is NULL");
    GIVE(dataType, sequences->type);
    GIVE(layout, sequences->order);
    GIVE(maxSeqLength, sequences->steps);
    GIVE(batchSize, sequences->batch);
    GIVE(vectorSize, sequences->width);
    for (int i = 0; i < arrayLengthRequested; i++)
        seqLengthArray[i] = i < sequences->batch ? data->lengths[i] : 0;
    if (paddingFill)
        element_store(element_of_cudnn(sequences->type), paddingFill, sequences->fill);
    return OUTCOME_DONE;
}

static enum outcome from_steps(const struct sequence_source *source, struct sequences *sequences)
{
    const char *name = source->name;
    REQUIRE(source->steps > 0, "seqLength is %d, and must be positive", source->steps);
    const struct tensor_shape *first = &source->list[0]->shape;
    *sequences = (struct sequences){first->type,    CUDNN_RNN_DATA_LAYOUT_SEQ_MAJOR_PACKED,
                                    source->steps,  first->dims[0],
                                    first->dims[1], .is_sorted = true};
    int64_t before = sequences->batch;
    for (int step = 0; step < source->steps; step++) {
        const struct tensor_shape *shape = &source->list[step]->shape;
        struct layout layout;
        CHECK(shape_layout(shape, name, &layout));
        REQUIRE(shape->type == first->type && shape->dims[1] == first->dims[1],
                "%s[%d] differs from %s[0] in its data type or second dimension", name, step, name);
        REQUIRE(layout.dims[0] <= before,
                "%s[%d] has a batch of %d after one of %" PRId64 ", but it may only shrink", name,
                step, shape->dims[0], before);
        REQUIRE_IN_SOME_VERSIONS(layout_is_row_major(&layout), "%s[%d] is not fully packed", name,
                                 step);
        before = layout.dims[0];
        sequences->rows += before;
        sequences->digest = key_with_number(sequences->digest, before);
    }
    return check_floating(first->type, name);
}

enum outcome sequences_from(const struct sequence_source *source, struct sequences *sequences)
{
    if (!source->data)
        return from_steps(source, sequences);
    *sequences = source->data->sequences;
    REQUIRE(sequences->batch, "%s was never set", source->name);
    REQUIRE(is_padded(sequences) || sequences->is_sorted,
            "%s is packed, but its lengths are not in descending order", source->name);
    return OUTCOME_DONE;
}

struct lengths lengths_from(const struct sequence_source *source)
{
    const struct cudnnRNNDataStruct *data = source->data;
    size_t count = (size_t)(data ? data->sequences.batch : source->steps);
    struct lengths lengths = {!data, must_alloc(count, sizeof(int))};
    for (size_t i = 0; i < count; i++)
        lengths.numbers[i] = data ? data->lengths[i] : source->list[i]->shape.dims[0];
    return lengths;
}

struct schedule schedule_new(const struct sequences *sequences, struct lengths lengths)
{
    struct schedule schedule = {sequences->steps, sequences->batch, sequences->rows,
                                must_alloc((size_t)sequences->steps + 1, sizeof(int64_t)),
                                must_alloc((size_t)sequences->batch, sizeof(int64_t))};
    int64_t *longer = must_alloc((size_t)schedule.steps + 1, sizeof *longer); /* than each length */
    for (int64_t i = 0; !lengths.by_step && i < schedule.batch; i++) {
        for (int step = 0; step < lengths.numbers[i]; step++)
            longer[step]++;
    }
    for (int64_t step = 0; step < schedule.steps; step++)
        schedule.starts[step + 1] =
            schedule.starts[step] + (lengths.by_step ? lengths.numbers[step] : longer[step]);
    for (int64_t i = 0; i < schedule.batch; i++)
        schedule.samples[lengths.by_step ? i : longer[lengths.numbers[i]]++] = i;
    free(longer);
    return schedule;
}

void schedule_free(struct schedule *schedule)
{
    free(schedule->starts);
    free(schedule->samples);
}

/* Where the job keeps the vector of the `place`th longest sequence, counted in vectors. */
static int64_t stored_row(const struct sequences *sequences, const struct schedule *schedule,
                          int64_t step, int64_t place)
{
    if (!is_padded(sequences))
        return schedule->starts[step] + place;
    return sequences->order == CUDNN_RNN_DATA_LAYOUT_BATCH_MAJOR_UNPACKED
               ? schedule->samples[place] * schedule->steps + step
               : step * schedule->batch + schedule->samples[place];
}

static void exchange(const struct sequences *sequences, const struct schedule *schedule,
                     const struct array *stored, const struct array *rows, bool is_loading)
{
    for (int64_t step = 0; step < schedule->steps; step++) {
        for (int64_t place = 0; place < schedule_active(schedule, step); place++) {
            size_t there =
                (size_t)(stored_row(sequences, schedule, step, place) * sequences->width);
            size_t here = (size_t)((schedule->starts[step] + place) * sequences->width);
            for (size_t i = 0; i < (size_t)sequences->width; i++) {
                if (is_loading)
                    array_put(rows, here + i, array_get(stored, there + i));
                else
                    array_put(stored, there + i, array_get(rows, here + i));
            }
        }
    }
}

struct array sequences_load(const struct view *view, const struct sequences *sequences,
                            const struct schedule *schedule)
{
    struct array stored = view_load(view);
    struct array rows = array_new(2, (int64_t[]){schedule->rows, sequences->width});
    exchange(sequences, schedule, &stored, &rows, true);
    array_free(&stored);
    return rows;
}

void sequences_store(const struct view *view, const struct sequences *sequences,
                     const struct schedule *schedule, const struct array *rows)
{
    struct array stored = view_load(view);
    for (size_t i = 0; i < stored.count; i++)
        array_put(&stored, i,
                  sequences->has_fill ? exactly(sequences->fill)
                                      : (struct estimate){stored.values[i], INFINITY});
    exchange(sequences, schedule, &stored, rows, false);
    view_store(view, &stored);
    array_free(&stored);
}
