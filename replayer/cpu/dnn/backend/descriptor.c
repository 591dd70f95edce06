#include "replayer/cpu/dnn/backend/descriptor.h"

#include <inttypes.h>

#include "replayer/cpu/reference/names.h"
#include "schema/api/shapes.h"

enum {
    MAX_DEPTH = 16, /* twice that of a plan for ragged tensors */
};

struct descriptor *descriptor_new(const struct descriptor_kind *kind)
{
    struct descriptor *descriptor = must_alloc(1, sizeof *descriptor);
    descriptor->kind = kind;
    descriptor->holders = 1;
    return descriptor;
}

struct descriptor *descriptor_retain(const struct descriptor *descriptor)
{
    struct descriptor *held = (struct descriptor *)descriptor;
    if (held)
        held->holders++;
    return held;
}

static int64_t count_children(const struct attribute *attribute)
{
    return attribute->type == CUDNN_TYPE_BACKEND_DESCRIPTOR ? attribute->count : 0;
}

static struct descriptor **children_of(const struct attribute *attribute)
{
    return attribute->elements;
}

static void attribute_free(struct attribute *attribute)
{
    for (int64_t i = 0; i < count_children(attribute); i++)
        descriptor_release(children_of(attribute)[i]);
    free(attribute->elements);
}

static void drop_derived(struct descriptor *descriptor)
{
    if (descriptor->derived && descriptor->kind->release)
        descriptor->kind->release(descriptor->derived);
    free(descriptor->derived);
    descriptor->derived = NULL;
}

void descriptor_release(struct descriptor *descriptor)
{
    if (!descriptor || --descriptor->holders)
        return;
    drop_derived(descriptor);
    ARRAY_EACH(attribute, &descriptor->attributes)
        attribute_free(attribute);
    ARRAY_FREE(&descriptor->attributes);
    free(descriptor);
}

const char *attribute_title(cudnnBackendAttributeName_t name)
{
    return enum_value_name("cudnnBackendAttributeName_t", (int)name);
}

size_t attribute_width(cudnnBackendAttributeType_t type)
{
    struct api_shape shape = api_attribute_shape(type, 1);
    return (size_t)shape.count * shape.width;
}

const struct attribute_rule *attribute_rule_of(const struct descriptor_kind *kind,
                                               cudnnBackendAttributeName_t name)
{
    const struct attribute_rule *rule = kind->rules;
    while (rule->types && rule->name != name)
        rule++;
    return rule->types ? rule : NULL;
}

void descriptor_put(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                    cudnnBackendAttributeType_t type, int64_t count, const void *elements)
{
    struct attribute made = {
        name, type, count, must_copy(count ? elements : "", (size_t)count * attribute_width(type))};
    for (int64_t i = 0; i < count_children(&made); i++) {
        const struct descriptor *child = descriptor_retain(children_of(&made)[i]);
        descriptor->depth = child->depth < descriptor->depth ? descriptor->depth : child->depth + 1;
    }
    struct attribute *old = (struct attribute *)descriptor_get(descriptor, name);
    if (old) {
        attribute_free(old);
        *old = made;
    } else {
        ARRAY_PUSH(&descriptor->attributes, made);
    }
}

void descriptor_put_integer(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                            int64_t value)
{
    descriptor_put(descriptor, name, CUDNN_TYPE_INT64, 1, &value);
}

void descriptor_put_child(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                          const struct descriptor *child)
{
    descriptor_put(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &child);
}

void descriptor_adopt(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                      int64_t count, struct descriptor **children)
{
    descriptor_put(descriptor, name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, children);
    attribute_free(&(struct attribute){name, CUDNN_TYPE_BACKEND_DESCRIPTOR, count, children});
}

enum outcome attribute_check_type(const struct attribute_rule *rule,
                                  cudnnBackendAttributeType_t type)
{
    REQUIRE((unsigned)type < 32 && rule->types >> type & 1, "attributeType is %s, but %s takes %s",
            enum_value_name("cudnnBackendAttributeType_t", (int)type), attribute_title(rule->name),
            enum_value_name("cudnnBackendAttributeType_t", __builtin_ctz(rule->types)));
    return OUTCOME_DONE;
}

static enum outcome check_children(const struct descriptor *parent,
                                   const struct attribute_rule *rule, const struct attribute *given)
{
    for (int64_t i = 0; i < count_children(given); i++) {
        const struct descriptor *child = children_of(given)[i];
        bool takes_any_operation = rule->name == CUDNN_ATTR_OPERATIONGRAPH_OPS;
        const struct descriptor_kind *kind = descriptor_kind_of(rule->child);
        REQUIRE(takes_any_operation ? child->kind->node != NULL : child->kind == kind,
                "%s takes %s descriptors, and was given a %s descriptor",
                attribute_title(rule->name), takes_any_operation ? "operation" : kind->name,
                child->kind->name);
        /* An operation notices only when it is finalized itself. */
        REQUIRE_AS(CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED, child->is_finalized || parent->kind->node,
                   "%s was given a %s descriptor that is not finalized",
                   attribute_title(rule->name), child->kind->name);
        if (child->depth >= MAX_DEPTH)
            return LACKING("the descriptors are nested too deeply");
    }
    return OUTCOME_DONE;
}

enum outcome descriptor_set(struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                            cudnnBackendAttributeType_t type, int64_t count, const void *elements)
{
    const struct attribute_rule *rule = attribute_rule_of(descriptor->kind, name);
    REQUIRE(!descriptor->is_finalized, "the %s descriptor is finalized, so %s can no longer be set",
            descriptor->kind->name, attribute_title(name));
    if (!rule && reference_recorded() == RECORDED_SUCCESS) {
        descriptor->has_foreign_setting = true;
        descriptor->has_foreign_child |= type == CUDNN_TYPE_BACKEND_DESCRIPTOR;
        return OUTCOME_DONE;
    }
    REQUIRE(rule && !(rule->traits & ANSWER), "%s cannot be set on a %s descriptor",
            attribute_title(name), descriptor->kind->name);
    CHECK(attribute_check_type(rule, type));
    /* An engine without knobs is given an empty list of choices. */
    REQUIRE(count == 1 || (rule->traits & MANY && count > 0) ||
                (name == CUDNN_ATTR_ENGINECFG_KNOB_CHOICES && !count),
            "elementCount is %" PRId64 ", but %s takes %s element", count, attribute_title(name),
            rule->traits & MANY ? "at least one" : "one");
    CHECK(
        check_children(descriptor, rule, &(struct attribute){name, type, count, (void *)elements}));
    descriptor_put(descriptor, name, type, count, elements);
    return OUTCOME_DONE;
}

static enum outcome check_complete(const struct descriptor *descriptor)
{
    for (const struct attribute_rule *rule = descriptor->kind->rules; rule->types; rule++)
        REQUIRE(!(rule->traits & REQUIRED) || descriptor_get(descriptor, rule->name),
                "%s was not set", attribute_title(rule->name));
    ARRAY_EACH(attribute, &descriptor->attributes) {
        for (int64_t i = 0; i < count_children(attribute); i++)
            REQUIRE(children_of(attribute)[i]->is_finalized,
                    "%s was given a descriptor that was not finalized",
                    attribute_title(attribute->name));
    }
    return OUTCOME_DONE;
}

static enum outcome derive(struct descriptor *descriptor)
{
    CHECK(check_complete(descriptor));
    if (descriptor->kind->finalize)
        CHECK(descriptor->kind->finalize(descriptor));
    /* It stays as the real library left it, so that a later use is explained. */
    if (reference_recorded() == RECORDED_FAILURE)
        return LACKING("the reference knows no reason to refuse it");
    return OUTCOME_DONE;
}

enum outcome descriptor_finalize(struct descriptor *descriptor)
{
    enum outcome outcome = derive(descriptor);
    descriptor->is_finalized = !outcome;
    if (outcome)
        drop_derived(descriptor);
    return outcome;
}

void descriptor_describe(const struct descriptor *descriptor, struct text *text)
{
    if (descriptor->kind->describe && descriptor->attributes.count) {
        descriptor->kind->describe(descriptor, text);
        return;
    }
    text_add(text, "%s", descriptor->kind->name);
    describe_ports(descriptor, text);
}

void describe_ports(const struct descriptor *operation, struct text *text)
{
    for (const struct attribute_rule *rule = operation->kind->rules; rule->types; rule++) {
        const struct descriptor *tensor = descriptor_child(operation, rule->name);
        if (rule->label && tensor) {
            text_add(text, "; %s: ", rule->label);
            descriptor_describe(tensor, text);
        }
    }
}

const struct attribute *descriptor_get(const struct descriptor *descriptor,
                                       cudnnBackendAttributeName_t name)
{
    for (size_t i = 0; descriptor && i < descriptor->attributes.count; i++) {
        if (descriptor->attributes.items[i].name == name)
            return &descriptor->attributes.items[i];
    }
    return NULL;
}

int64_t descriptor_count(const struct descriptor *descriptor, cudnnBackendAttributeName_t name)
{
    const struct attribute *attribute = descriptor_get(descriptor, name);
    return attribute ? attribute->count : 0;
}

struct descriptor *descriptor_child_at(const struct descriptor *descriptor,
                                       cudnnBackendAttributeName_t name, int64_t index)
{
    const struct attribute *attribute = descriptor_get(descriptor, name);
    return attribute && index < count_children(attribute) ? children_of(attribute)[index] : NULL;
}

int64_t descriptor_integer_at(const struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                              int64_t index, int64_t fallback)
{
    const struct attribute *attribute = descriptor_get(descriptor, name);
    if (!attribute || count_children(attribute))
        return fallback;
    struct api_shape shape = api_attribute_shape(attribute->type, attribute->count);
    if (index >= shape.count)
        return fallback;
    const uint8_t *element = (const uint8_t *)attribute->elements + index * shape.width;
    return (int64_t)api_read_word(element, shape.width == 1 ? KIND_UINT : KIND_INT, shape.width);
}

double descriptor_number(const struct descriptor *descriptor, cudnnBackendAttributeName_t name,
                         double fallback)
{
    const struct attribute *attribute = descriptor_get(descriptor, name);
    if (!attribute)
        return fallback;
    if (attribute->type == CUDNN_TYPE_FLOAT || attribute->type == CUDNN_TYPE_DOUBLE)
        return element_load(attribute->type == CUDNN_TYPE_FLOAT ? ELEMENT_F32 : ELEMENT_F64,
                            attribute->elements);
    return (double)descriptor_integer(descriptor, name, 0);
}

enum element descriptor_compute_type(const struct descriptor *descriptor,
                                     cudnnBackendAttributeName_t name)
{
    enum element type =
        element_of_cudnn((cudnnDataType_t)descriptor_integer(descriptor, name, CUDNN_DATA_FLOAT));
    return element_bytes(type) > 1 ? type : ELEMENT_F32;
}
