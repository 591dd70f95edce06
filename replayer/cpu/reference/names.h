/* NVIDIA's names for the values of its enums, as the API tables have them. */
#pragma once

/* NULL for a number that is none of the values of the enum `type`. */
const char *enum_value_find(const char *type, int value);

/* For messages: "an unknown value" in place of NULL. */
const char *enum_value_name(const char *type, int value);
