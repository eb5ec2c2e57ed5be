/* The flags of `steward evaluate` and `steward predict`. tensorflow/evaluation.c and
 * tensorflow/prediction.c do the work. */
#include "cli/inference.h"

#include <fnmatch.h>
#include <limits.h>

#include "cli/arguments.h"
#include "cli/command.h"
#include "cli/text.h"

enum {
    FROM = STW_CLI_FIRST_KEY,
    BEST,
    DATA,
    FEED,
    BATCH_SIZE,
    SIGNATURE,
    TAGS,
    THREADS,
    LOSS,
    TENSOR,
    TO
};

/* ---- What the two share ---- */

static const struct argp_option shared_options[] = {
    {"from", FROM, "RUN",
     .doc = "Take the weights of a run's latest checkpoint, or of a checkpoint"},
    {"best", BEST, .doc = "Take the checkpoint that --keep-best kept"},
    {"data", DATA, "INPUT=FILE",
     .doc = "Feed an input, as for train (default: the validation_data of the export)"},
    {"feed", FEED, "INPUT=VALUE", .doc = "Feed an input a constant; repeatable"},
    {"batch-size", BATCH_SIZE, "N", .doc = "Rows at a time (default 32)"},
    {"signature", SIGNATURE, "NAME", .doc = "The signature to run"},
    {"tags", TAGS, "TAGS", .doc = "Which graph of a SavedModel (default serve)"},
    {"threads", THREADS, "N", .doc = "Threads to compute on (default: one a core)"},
    {0},
};

typedef struct {
    stw_inference_flags flags;
    stw_flag_list *open_list; /* the list that a following INPUT=FILE is added to */
} parsing;

static error_t parse_shared(int key, char *text, struct argp_state *state) {
    parsing *self = state->input;
    stw_train_flags *model = &self->flags.model;
    if (key != ARGP_KEY_ARG) self->open_list = NULL;
    switch (key) {
    case FROM: self->flags.from = text; break;
    case BEST: self->flags.best = true; break;
    case DATA: self->open_list = stw_flag_list_add_source(state, &model->eval_data, text); break;
    case FEED: stw_flag_list_add_pair(state, &model->eval_feeds, text, "INPUT=VALUE"); break;
    case BATCH_SIZE:
        model->batch_size = stw_cli_integer(state, "--batch-size", text, 1, INT_MAX);
        break;
    case SIGNATURE: model->eval_signature = text; break;
    case TAGS: model->tags = text; break;
    case THREADS:
        model->threads = (int)stw_cli_integer(state, "--threads", text, 1, STW_CLI_MOST_THREADS);
        break;
    case ARGP_KEY_SUCCESS:
        if (self->flags.best && !self->flags.from) STW_CLI_REFUSE(state, "--best needs --from");
        if (model->reading.eval_split > 0 && model->eval_data.count == 0)
            STW_CLI_REFUSE(state, "--eval-split needs --data");
        break;
    default: return stw_cli_parse_model(key, text, state, &self->open_list, &model->model);
    }
    return 0;
}

static error_t parse_own(int key, char *text, struct argp_state *state) {
    stw_inference_flags *flags = &((parsing *)state->input)->flags;
    switch (key) {
    case LOSS: flags->model.loss = text; break;
    case TENSOR: flags->model.metrics.items[flags->model.metrics.count++] = text; break;
    case TO:
        flags->to = text;
        flags->is_csv = fnmatch("*.csv", text, FNM_CASEFOLD) == 0;
        if (!flags->is_csv && fnmatch("*.npy", text, FNM_CASEFOLD) != 0)
            STW_CLI_REFUSE(state, "--to takes FILE.npy or FILE.csv, not '%s'", text);
        break;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = state->input;
        state->child_inputs[1] = &flags->model.reading;
        break;
    default: return ARGP_ERR_UNKNOWN;
    }
    return 0;
}

static stw_inference_flags read_flags(struct argp parser, int argc, char **argv) {
    parsing self = {.flags.model = {.eval_data = stw_flag_list_make("--data", argc),
                                    .eval_feeds = stw_flag_list_make("--feed", argc),
                                    .metrics = stw_flag_list_make("--metric", argc),
                                    .batch_size = 32}};
    const struct argp shared = {.options = shared_options, .parser = parse_shared};
    parser.children = (const struct argp_child[]){{.argp = &shared}, STW_CLI_DATA_FLAGS, {0}};
    stw_cli_parse(&parser, argc, argv, &self);
    stw_log_set_handler(stw_cli_log_safely, NULL);
    return self.flags;
}

/* ---- evaluate ---- */

static const struct argp_option evaluate_options[] = {
    {"loss", LOSS, "NAME", .doc = "The output or tensor that is the loss (default loss)"},
    {"metric", TENSOR, "TENSOR", .doc = "A scalar of a graph without signatures; repeatable"},
    {0},
};

static const char evaluate_help[] =
    "Prints a model's loss and metrics on some data. It changes nothing, and works on a live run."
    "\vExamples:\n"
    "  steward evaluate trained --data x=test_x.npy y=test_y.npy\n"
    "  steward evaluate model --from runs/a --best --data x=a.csv:1-4 y=a.csv:5";

int stw_cli_evaluate(int argc, char **argv) {
    const struct argp parser = {evaluate_options, parse_own,
                                "MODEL [--from RUN] [--data INPUT=FILE...]", .doc = evaluate_help};
    const stw_inference_flags flags = read_flags(parser, argc, argv);
    return stw_cli_finish(stw_cli_need_tensorflow()->evaluate(&flags));
}

/* ---- predict ---- */

static const struct argp_option predict_options[] = {
    {"to", TO, "FILE", .doc = "The .npy or .csv file to write"},
    {"output", TENSOR, "NAME",
     .doc = "Write only this output, or this tensor of a graph without signatures; repeatable"},
    {0},
};

static const char predict_help[] =
    "Writes a model's predictions, a row for each row of the data, whole or not at all. A CSV also "
    "names each row's class, if the run has class names."
    "\vExamples:\n"
    "  steward predict trained --data x=images.npy --to scores.npy\n"
    "  steward predict model --from runs/a --best --data x=new.csv:1-4 --to out.csv";

static error_t parse_predict(int key, char *text, struct argp_state *state) {
    if (key == ARGP_KEY_SUCCESS && !((parsing *)state->input)->flags.to)
        STW_CLI_REFUSE(state, "--to is missing: name a FILE.npy or FILE.csv to write");
    return parse_own(key, text, state);
}

int stw_cli_predict(int argc, char **argv) {
    const struct argp parser = {predict_options, parse_predict,
                                "MODEL [--from RUN] [--data INPUT=FILE...] --to FILE",
                                .doc = predict_help};
    stw_inference_flags flags = read_flags(parser, argc, argv);
    flags.model.reading.options.counts_rows = true;
    return stw_cli_finish(stw_cli_need_tensorflow()->predict(&flags));
}
