#include "remote/layout.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/fs.h"

#define DIGITS_4 "[0-9][0-9][0-9][0-9]"
#define HEX_4 "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define NUMBER DIGITS_4 DIGITS_4
#define LAUNCH NUMBER "-" HEX_4 HEX_4

enum { LAUNCH_LENGTH = sizeof(stw_launch) - 1, LAST_NUMBER = 99999999 };

stw_object_name stw_object_name_parse(const char *name) {
    static const char *const patterns[] = {
        [STW_CLAIM] = STW_UPLOADS "/" LAUNCH ".launch",
        [STW_CLOSED] = STW_UPLOADS "/" LAUNCH ".closed",
        [STW_MANIFEST] = STW_UPLOADS "/" LAUNCH "-" NUMBER "-" HEX_4 HEX_4 ".json",
        [STW_IN_FOLDER] = STW_UPLOADS "/" LAUNCH "-" NUMBER "/*",
        [STW_IN_GROUP_FOLDER] = STW_UPLOADS "/" LAUNCH "-" NUMBER "-ranks/*",
    };
    stw_object_name parsed = {STW_IN_GROUP_FOLDER, .launch = {""}};
    while (parsed.kind != STW_OTHER_OBJECT &&
           fnmatch(patterns[parsed.kind], name, FNM_PATHNAME) != 0)
        parsed.kind--;
    if (parsed.kind == STW_OTHER_OBJECT) return parsed;

    char *rest = (char *)name + strlen(STW_UPLOADS "/");
    memcpy(parsed.launch.text, rest, LAUNCH_LENGTH);
    if (parsed.kind >= STW_MANIFEST)
        parsed.number = (unsigned)strtoul(rest + LAUNCH_LENGTH + 1, &rest, 10);
    if (parsed.kind == STW_MANIFEST) parsed.checksum = (uint32_t)strtoul(rest + 1, NULL, 16);
    return parsed;
}

size_t stw_event_file_length(const char *name) {
    bool is_segment = fnmatch("*." LAUNCH "." DIGITS_4 NUMBER, name, 0) == 0;
    return is_segment ? (size_t)(strrchr(name, '.') - name) : strlen(name);
}

bool stw_is_plain_path(const char *name) {
    return *name && *name != '.' && *name != '/' && !strstr(name, "/.") && !strstr(name, "//") &&
           *stw_path_base(name);
}

stw_status *stw_launch_after(const stw_objects *objects, stw_launch *out) {
    unsigned long highest = 0;
    for (size_t i = 0; i < objects->count; i++) {
        stw_launch launch = stw_object_name_parse(objects->items[i].name).launch;
        unsigned long number = strtoul(launch.text, NULL, 10);
        if (number > highest) highest = number;
    }
    if (highest >= LAST_NUMBER)
        return stw_status_format(STW_FAILED_PRECONDITION, "it has had %d launches", LAST_NUMBER);
    uint64_t random;
    STW_TRY(stw_fs_unique_number(&random));
    (void)snprintf(out->text, sizeof out->text, "%08lu-%08x", highest + 1, (unsigned)random);
    return NULL;
}

stw_launch stw_latest_claim(const stw_objects *objects) {
    for (size_t i = objects->count; i-- > 0;) {
        stw_object_name name = stw_object_name_parse(objects->items[i].name);
        if (name.kind == STW_CLAIM) return name.launch;
    }
    return (stw_launch){""};
}

stw_status *stw_launch_check(stw_launch launch, const stw_objects *objects, const char *url) {
    int order = strcmp(stw_latest_claim(objects).text, launch.text);
    if (order == 0) return NULL;
    return stw_status_format(STW_FAILED_PRECONDITION,
                             order > 0 ? "another launch has taken '%s' over, so this one stops"
                                       : "'%s' was deleted, so this launch stops",
                             url);
}

bool stw_launch_has(stw_launch launch, const char *format, const stw_objects *objects) {
    char name[64];
    (void)snprintf(name, sizeof name, format, launch.text);
    return stw_objects_find(objects, name) != NULL;
}
