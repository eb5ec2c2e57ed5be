/* An object store in the folder "store", for injecting faults. Every URL such as s3://bucket/run
 * leads to it, and a deeper one is empty. So that folder is also what a plain download gives. */
#ifndef STW_TEST_FAKE_STORE_H
#define STW_TEST_FAKE_STORE_H

#include "remote/store.h"

typedef enum fake_fault {
    FAKE_WORKS,
    FAKE_FAILS,
    FAKE_FAILS_HALFWAY, /* through its objects, which it takes from the last */
    FAKE_LOSES_REPLY,
    FAKE_ARRIVES_LATE, /* a write or a removal fails, and happens at fake_store_deliver() */
} fake_fault;

typedef struct fake_call {
    const char *url;
    const char *operation; /* as in stw_store_operations */
    const char *name;      /* of its first object, or "" */
} fake_call;

/* Each is optional, and is called on the caller's thread. The first two may block. */
typedef struct fake_hooks {
    fake_fault (*before)(const fake_call *call);
    void (*after)(const fake_call *call);
    void (*on_change)(void); /* after each object, while no other can change */
} fake_hooks;

/* Begins with an empty store, and with "cache" as STEWARD_CACHE. It turns syncs off, and makes the
 * clock run fast, so that retries come soon. */
void fake_store_start(fake_hooks given);

void fake_store_deliver(void);

/* The bytes of the objects whose names match, that were put or got since the start. */
uint64_t fake_bytes_put(const char *pattern);
uint64_t fake_bytes_got(const char *pattern);

/* How many objects match, and the path of the last of them, until the test ends. */
size_t fake_count(const char *pattern);
const char *fake_path(const char *pattern);

#endif
