/* TensorFlow's restore op treats its prefix as a glob pattern, and no escaping prevents that. So a
 * bundle with glob characters in its path is read through an alias. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/options.h"
#include "base/path.h"
#include "tensorflow/saver.h"

typedef stw_status *load_fn(void *user, const char *prefix);

static bool has_glob(const char *text) {
    return strpbrk(text, STW_TF_GLOB_CHARACTERS);
}

/* Names the directory by a descriptor, which needs nothing to be written anywhere. */
static stw_status *load_in(const char *directory, const char *base, load_fn *load, void *user) {
    int fd = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0) return stw_status_from_errno(errno, "cannot open '%s'", directory);
    stw_path alias;
    stw_status *status = stw_path_format(&alias, "/proc/self/fd/%d/%s", fd, base);
    if (!status) status = load(user, alias.text);
    (void)close(fd); /* nothing was written */
    return status;
}

static stw_status *link_file(const char *directory, const char *name, const char *links,
                             const char *suffix) {
    stw_path file, link;
    STW_TRY(stw_path_format(&file, "%s/%s", directory, name));
    STW_TRY(stw_path_format(&link, "%s/bundle%s", links, suffix));
    if (symlink(file.text, link.text) == 0) return NULL;
    return stw_status_from_errno(errno, "cannot make the link '%s'", link.text);
}

/* Gives the bundle's files plain names in a temporary directory. */
static stw_status *load_by_links(const char *directory, const char *base, load_fn *load,
                                 void *user) {
    const char *temporary = getenv("TMPDIR");
    stw_path links;
    STW_TRY(stw_path_format(&links, "%s/steward-XXXXXX",
                            stw_is_given(temporary) ? temporary : P_tmpdir));
    if (!mkdtemp(links.text)) return stw_status_from_errno(errno, "cannot make '%s'", links.text);

    stw_names files = {0};
    stw_status *status = stw_fs_list(directory, &files);
    size_t length = strlen(base);
    for (size_t i = 0; !status && i < files.count; i++) {
        const char *name = files.items[i];
        if (strncmp(name, base, length) == 0 && name[length] == '.')
            status = link_file(directory, name, links.text, name + length);
    }
    stw_names_free(&files);
    if (!status) status = load_in(links.text, "bundle", load, user);
    return stw_status_first(status, stw_fs_remove_tree(links.text));
}

static stw_status *load_literally(const char *prefix, load_fn *load, void *user) {
    if (!has_glob(prefix)) return load(user, prefix);
    stw_path absolute, directory;
    STW_TRY(stw_path_absolute(prefix, &absolute));
    STW_TRY(stw_path_parent(absolute.text, &directory));
    const char *base = stw_path_base(prefix);
    return (has_glob(base) ? load_by_links : load_in)(directory.text, base, load, user);
}

stw_status *stw_tf_restore(const char *prefix, load_fn *load, void *user) {
    stw_status *status = load_literally(prefix, load, user);
    /* TensorFlow reports a truncated file with the code that means the end of the input. */
    if (stw_status_code(status) == STW_OUT_OF_RANGE) {
        stw_status *cut =
            stw_status_format(STW_DATA_LOSS, "a file is cut short: %s", stw_status_message(status));
        stw_status_free(status);
        status = cut;
    }
    return stw_status_annotate(status, "reading '%s'", prefix);
}
