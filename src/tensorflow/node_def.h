/* Reading a GraphDef's messages, which show what the C API does not: the bodies of functions. */
#ifndef STW_TENSORFLOW_NODE_DEF_H
#define STW_TENSORFLOW_NODE_DEF_H

#include <string.h>

#include "graph.pb-c.h"

/* NULL if the node lacks the attribute. */
static inline const Stw__AttrValue *stw_tf_attribute(const Stw__NodeDef *node, const char *key) {
    for (size_t i = 0; i < node->n_attr; i++)
        if (node->attr[i]->key && strcmp(node->attr[i]->key, key) == 0) return node->attr[i]->value;
    return NULL;
}

/* The name of the function that the node calls, or NULL. */
static inline const char *stw_tf_callee(const Stw__NodeDef *node) {
    const Stw__AttrValue *f = stw_tf_attribute(node, "f");
    return f && f->func ? f->func->name : NULL;
}

#endif
