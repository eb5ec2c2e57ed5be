#include "state/hparams.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/options.h"
#include "base/proto.h"
#include "format/crc32c.h"

/* ---- One value ---- */

static stw_hparam from_note(const Stw__Note__Hparam *stored) {
    return (stw_hparam){stored->name, (stw_hparam_kind)stored->kind, stored->number, stored->text};
}

static bool are_equal(stw_hparam a, stw_hparam b) {
    if (a.kind != b.kind) return false;
    if (a.kind == STW_HPARAM_STRING) return strcmp(a.string, b.string) == 0;
    if (a.kind == STW_HPARAM_BOOL) return (a.number != 0) == (b.number != 0);
    return a.number == b.number || (isnan(a.number) && isnan(b.number));
}

/* Appends the number with the fewest digits that parse back to it. A number that a float can hold
 * is printed as a float, unless `is_exact`. */
static void append_number(stw_line *line, double number, bool is_exact) {
    bool is_float = !is_exact && (double)(float)number == number;
    char text[32];
    for (int digits = 7; digits <= 17; digits++) {
        (void)snprintf(text, sizeof text, "%.*g", digits, number);
        if (is_float ? strtof(text, NULL) == (float)number : strtod(text, NULL) == number) break;
    }
    stw_line_append(line, "%s", text);
}

static void append_value(stw_line *line, const stw_hparam *value, bool is_exact) {
    if (!value)
        stw_line_append(line, "not given");
    else if (value->kind == STW_HPARAM_STRING)
        stw_line_append(line, "\"%.1000s\"", value->string);
    else if (value->kind == STW_HPARAM_BOOL)
        stw_line_append(line, "%s", value->number != 0 ? "true" : "false");
    else
        append_number(line, value->number, is_exact);
}

/* Either `was` or `now` may be NULL, but not both. */
static stw_line describe_change(const stw_hparam *was, const stw_hparam *now) {
    bool are_close = was && now && (float)was->number == (float)now->number;
    stw_line line = {""};
    stw_line_append(&line, "the hyperparameter '%s' was ", (was ? was : now)->name);
    append_value(&line, was, are_close);
    stw_line_append(&line, ", and is now ");
    append_value(&line, now, are_close);
    return line;
}

static void warn_if_changed(stw_hparams *self, const stw_hparam *was, const stw_hparam *now) {
    if (was && now && are_equal(*was, *now)) return;
    self->has_changed = true;
    stw_log(STW_LOG_WARNING, "%s", describe_change(was, now).text);
}

/* ---- The list ---- */

static void free_value(stw_hparam value) {
    free((char *)value.name);
    free((char *)value.string);
}

void stw_hparams_free(stw_hparams *self) {
    for (size_t i = 0; i < self->known.count; i++) free_value(self->known.items[i].value);
    free(self->known.items);
    stw_names_free(&self->fixed);
}

static stw_known_hparam *find(const stw_hparams *self, const char *name) {
    for (size_t i = 0; i < self->known.count; i++)
        if (strcmp(self->known.items[i].value.name, name) == 0) return &self->known.items[i];
    return NULL;
}

static stw_status *put(stw_hparams *self, stw_hparam value, bool is_given) {
    STW_TRY(STW_RESERVE(&self->known, 1));
    stw_known_hparam *known = find(self, value.name);
    value.name = strdup(value.name);
    value.string = strdup(value.kind == STW_HPARAM_STRING ? value.string : "");
    if (!value.name || !value.string) {
        free_value(value);
        return stw_out_of_memory();
    }
    if (known)
        free_value(known->value);
    else
        known = &self->known.items[self->known.count++];
    *known = (stw_known_hparam){value, is_given};
    return NULL;
}

stw_status *stw_hparams_set(stw_hparams *self, const stw_hparam *given, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!given || !stw_is_given(given[i].name) ||
            (given[i].kind == STW_HPARAM_STRING && !given[i].string))
            return stw_status_format(STW_INVALID_ARGUMENT,
                                     "hyperparameter %zu needs a name and a value", i);
        const stw_known_hparam *known = find(self, given[i].name);
        if (known && !known->is_given) warn_if_changed(self, &known->value, &given[i]);
        STW_TRY(put(self, given[i], true));
    }
    return NULL;
}

/* ---- Checkpoints ---- */

stw_status *stw_hparams_check_given(const stw_hparams *self) {
    for (size_t i = 0; i < self->fixed.count; i++)
        if (!find(self, self->fixed.items[i]))
            return stw_status_format(STW_NOT_FOUND,
                                     "'%s' is fixed, so give it to stw_loop_hparams() before the "
                                     "first step",
                                     self->fixed.items[i]);
    return NULL;
}

stw_status *stw_hparams_check_fixed(const stw_hparams *self, const Stw__Note *note) {
    stw_line changes = {""};
    for (size_t i = 0; i < note->n_hparam; i++) {
        const stw_hparam was = from_note(note->hparam[i]);
        const stw_known_hparam *now = find(self, was.name);
        if (now && stw_names_contain(&self->fixed, was.name) && !are_equal(was, now->value))
            stw_line_append(&changes, "%s; ", describe_change(&was, &now->value).text);
    }
    if (!changes.text[0]) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             "%sthat is fixed for a run: put it back, or use a new run directory "
                             "and warm-start from this one",
                             changes.text);
}

uint32_t stw_hparams_checksum_fixed(const stw_hparams *self) {
    uint32_t sum = 0;
    for (size_t i = 0; i < self->known.count; i++) {
        const stw_hparam *value = &self->known.items[i].value;
        if (!stw_names_contain(&self->fixed, value->name)) continue;
        stw_line line = {""};
        stw_line_append(&line, "%s=", value->name);
        append_value(&line, value, true);
        sum += stw_crc32c(0, line.text, strlen(line.text));
    }
    return sum;
}

static bool is_stored(const Stw__Note *note, const char *name) {
    for (size_t i = 0; i < note->n_hparam; i++)
        if (strcmp(note->hparam[i]->name, name) == 0) return true;
    return false;
}

stw_status *stw_hparams_resume(stw_hparams *self, const Stw__Note *note) {
    size_t given = self->known.count;
    for (size_t i = 0; i < note->n_hparam; i++) {
        const stw_hparam was = from_note(note->hparam[i]);
        const stw_known_hparam *now = find(self, was.name);
        if (given > 0)
            warn_if_changed(self, &was, now ? &now->value : NULL);
        else
            STW_TRY(put(self, was, false));
    }
    for (size_t i = 0; note->n_hparam > 0 && i < given; i++) {
        const stw_hparam *now = &self->known.items[i].value;
        if (!is_stored(note, now->name)) warn_if_changed(self, NULL, now);
    }
    return NULL;
}

stw_status *stw_hparams_pack(const stw_hparams *self, stw_buffer *out) {
    for (size_t i = 0; i < self->known.count; i++) {
        const stw_hparam *value = &self->known.items[i].value;
        Stw__Note__Hparam field = STW__NOTE__HPARAM__INIT;
        field.name = (char *)value->name;
        field.kind = value->kind;
        field.number = value->kind == STW_HPARAM_STRING ? 0 : value->number;
        field.text = (char *)value->string;
        Stw__Note note = STW__NOTE__INIT;
        note.n_hparam = 1;
        note.hparam = (Stw__Note__Hparam *[]){&field};
        STW_TRY(stw_proto_pack(&note.base, out));
    }
    return NULL;
}
