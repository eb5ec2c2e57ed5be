/* Finds the state in a graph that no checkpoint holds, and so prevents an exact resume. */
#include <fnmatch.h>

#include "base/proto.h"
#include "tensorflow/model.h"

#define PATTERNS(...) ((const char *const[]){__VA_ARGS__, NULL})

static bool matches(const char *type, const char *const *patterns) {
    while (*patterns && fnmatch(*patterns, type, 0) != 0) patterns++;
    return *patterns != NULL;
}

static bool is_iterator(const char *type) {
    return matches(type,
                   PATTERNS("Iterator", "IteratorV2", "OneShotIterator", "MultiDeviceIterator"));
}

static bool is_queue(const char *type) {
    return matches(type, PATTERNS("*Queue", "*QueueV2"));
}

/* These keep their generator in the kernel. Ops called Stateless* or Stateful* do not. */
static bool is_random(const char *type) {
    return matches(type, PATTERNS("RandomUniform*", "RandomStandardNormal", "RandomGamma",
                                  "RandomPoisson*", "RandomShuffle", "RandomCrop",
                                  "TruncatedNormal", "ParameterizedTruncatedNormal", "Multinomial",
                                  "*CandidateSampler", "SampleDistortedBoundingBox*"));
}

/* Adds what needs no saving: the ops that only initialise, and the iterators that are saved. */
static stw_status *find_harmless(stw_tf_model *model, stw_tf_ops *out) {
    for (size_t i = 0; i < model->variables.count; i++) {
        TF_Operation *initializer;
        STW_TRY(stw_tf_find_initializer(model, model->variables.items[i], &initializer));
        if (initializer) STW_TRY(stw_tf_ops_add(out, initializer));
    }
    if (model->own_saver.save) STW_TRY(stw_tf_ops_add(out, model->own_saver.save));
    return stw_tf_ops_add_needs(out, NULL, 0);
}

/* A kind of unsaved state. Each kind gets one message, however many ops it has. */
typedef struct kind {
    bool (*includes)(const char *type);
    bool counts_in_functions; /* an iterator made in a call does not outlast it */
    const char *noun;
    const char *consequence;
} kind;

static stw_status *describe(stw_tf_model *model, const Stw__GraphDef *graph,
                            const stw_tf_ops *harmless, const kind *wanted) {
    const char *first = NULL;
    size_t count = 0;
    for (size_t i = 0; i < graph->n_node; i++) {
        const Stw__NodeDef *node = graph->node[i];
        if (!wanted->includes(node->op)) continue;
        if (stw_tf_ops_contain(harmless, TF_GraphOperationByName(model->graph, node->name)))
            continue;
        if (count++ == 0) first = node->name;
    }
    const Stw__GraphDef__Library *library = wanted->counts_in_functions ? graph->library : NULL;
    for (size_t i = 0; library && i < library->n_function; i++)
        for (size_t j = 0; j < library->function[i]->n_node; j++)
            if (wanted->includes(library->function[i]->node[j]->op) && count++ == 0)
                first = library->function[i]->node[j]->name;
    if (count == 0) return NULL;

    const char *others = count > 1 ? STW_TF_TEXT(&model->pool, " (and %zu more)", count - 1) : "";
    const char *sentence = others ? STW_TF_TEXT(&model->pool, "the %s '%s'%s is not saved, so %s",
                                                wanted->noun, first, others, wanted->consequence)
                                  : NULL;
    return sentence ? stw_names_add(&model->obstacles, sentence) : stw_out_of_memory();
}

stw_status *stw_tf_find_obstacles(stw_tf_model *model) {
    static const kind kinds[] = {
        {is_iterator, false, "iterator",
         "its input restarts from the beginning: add make_saveable_from_iterator() to the "
         "SAVEABLE_OBJECTS collection before the Saver is built"},
        {is_queue, false, "queue",
         "what it held is lost and its input restarts: feed the batches, or use a tf.data iterator "
         "with a saveable"},
        {is_random, true, "random op",
         "its numbers start over: use a stateless op seeded by the step, or tf.random.Generator"},
    };
    if (model->has_found_obstacles) return NULL;
    STW_TRY(stw_tf_find_variables(model));
    Stw__GraphDef *graph;
    STW_TRY(stw_tf_read_graph(model->graph, &graph));
    stw_tf_ops harmless = {0};
    stw_names_free(&model->obstacles);
    stw_status *status = find_harmless(model, &harmless);
    for (size_t i = 0; !status && i < STW_COUNT(kinds); i++)
        status = describe(model, graph, &harmless, &kinds[i]);
    model->has_found_obstacles = !status;
    stw_tf_ops_free(&harmless);
    stw_proto_free(graph);
    return status;
}
