/* The flags of `steward train`. tensorflow/training.c does the work. */
#include "cli/train.h"

#include <limits.h>

#include "cli/arguments.h"
#include "cli/cluster_flags.h"
#include "cli/command.h"
#include "cli/memory.h"
#include "cli/signals.h"
#include "cli/text.h"
#include "tensorflow/extras.h"

enum {
    LOGDIR = STW_CLI_FIRST_KEY,
    DATA,
    STEPS,
    EPOCHS,
    BATCH_SIZE,
    SEED,
    NO_SHUFFLE,
    FEED,
    ACCEPT_MODEL,
    DROP,
    WARM_START,
    WARM_OPTIMIZER,
    WARM_SKIP,
    WARM_RENAME,
    WARM_INCLUDE,
    WARM_EXCLUDE,
    WARM_STRIP_PREFIX,
    SAVE_STEPS,
    SAVE_SECS,
    KEEP,
    SAVE_RETRY,
    SNAPSHOT_LIMIT,
    EVAL_DATA,
    EVAL_FEED,
    EVAL_STEPS,
    KEEP_BEST,
    PATIENCE,
    LR_PATIENCE,
    LR_METRIC,
    LR_FACTOR,
    ROLLBACK_LR_FACTOR,
    MIN_LR,
    SIGNATURE,
    EVAL_SIGNATURE,
    TAGS,
    TRAIN_OP,
    LOSS,
    METRIC,
    INIT_OP,
    THREADS,
    ROLLBACKS,
    WATCHDOG,
    STOP_GRACE,
    TIME_LIMIT,
    QUIET = 'q',
};

static const struct argp_option options[] = {
    {.doc = "Training:", .group = 1},
    {"logdir", LOGDIR, "DIR",
     .doc = "The run directory, to save in and resume from; or a URL such as s3://bucket/run"},
    {"data", DATA, "INPUT=FILE",
     .doc = "Feed an input from .npy, .npz:MEMBER, IDX, .csv:COLUMNS or TFRecord; FILE may be a "
            "pattern. "
            "Leave it out for a model that was exported with a dataset"},
    {"steps", STEPS, "N", .doc = "Stop at step N; raise it to go on later"},
    {"epochs", EPOCHS, "N", .doc = "Stop after N passes over the data (default 1)"},
    {"batch-size", BATCH_SIZE, "N", .doc = "Rows in a step (default 32)"},
    {"seed", SEED, "N", .doc = "Seed of the shuffle (default 0)"},
    {"no-shuffle", NO_SHUFFLE, .doc = "Take the rows in the files' order"},
    {"feed", FEED, "INPUT=VALUE", .doc = "Feed an input a constant, such as a rate; repeatable"},
    {"accept-model", ACCEPT_MODEL, "FINGERPRINT",
     .doc = "Resume with a model that has changed; the refusal gives its fingerprint"},
    {"drop", DROP, "NAME",
     .doc = "Resume without this saved state, or all that starts so for NAME*; repeatable"},

    {.doc = "Starting from other weights:", .group = 2},
    {"warm-start", WARM_START, "PATH",
     .doc = "Start a new run from the weights of a run, checkpoint, SavedModel or safetensors"},
    {"warm-optimizer", WARM_OPTIMIZER, .doc = "Take a Keras optimizer's state along"},
    {"warm-skip", WARM_SKIP, "LAYER", .doc = "Leave a Keras layer as exported; repeatable"},
    {"warm-rename", WARM_RENAME, "LAYER=OLD",
     .doc = "Take a Keras layer from the source's layer OLD; repeatable"},
    {"warm-include", WARM_INCLUDE, "PATTERN",
     .doc = "Take only the source's tensors that match; repeatable"},
    {"warm-exclude", WARM_EXCLUDE, "PATTERN", .doc = "Take none that match; repeatable"},
    {"warm-strip-prefix", WARM_STRIP_PREFIX, "PREFIX", .doc = "Take it off the source's names"},

    {.doc = "Checkpoints:", .group = 3},
    {"save-steps", SAVE_STEPS, "N", .doc = "Save every N steps"},
    {"save-secs", SAVE_SECS, "S",
     .doc = "Save every S seconds (default: 5 to 600, as the cost of a save allows)"},
    {"keep", KEEP, "N", .doc = "Keep N checkpoints (default 5; 0 keeps all)"},
    {"save-retry", SAVE_RETRY, "TIME",
     .doc = "Fail once no save has worked for TIME (default 1:00:00; 0 fails at once)"},
    {"snapshot-limit", SNAPSHOT_LIMIT, "BYTES",
     .doc = "Copy at most this much to save in the background (default: as memory allows)"},

    {.doc = "Evaluation:", .group = 4},
    {"eval-data", EVAL_DATA, "INPUT=FILE", .doc = "As --data, for evaluation"},
    {"eval-feed", EVAL_FEED, "INPUT=VALUE", .doc = "As --feed, for evaluation"},
    {"eval-steps", EVAL_STEPS, "N",
     .doc = "Evaluate every N steps (default: each epoch), and at the end"},
    {"keep-best", KEEP_BEST, "METRIC",
     .doc = "Also keep the best checkpoint; min:METRIC or max:METRIC gives the direction"},
    {"patience", PATIENCE, "N",
     .doc = "Stop after N evaluations without a new best (by default, of the loss)"},

    {.doc = "Lowering the learning rate:", .group = 5},
    {"lr-patience", LR_PATIENCE, "N", .doc = "After N evaluations without an improvement"},
    {"lr-metric", LR_METRIC, "METRIC", .doc = "Which has to improve (default loss)"},
    {"lr-factor", LR_FACTOR, "F", .doc = "Multiply the rate by F then (default 0.1)"},
    {"rollback-lr-factor", ROLLBACK_LR_FACTOR, "F",
     .doc = "After NaN, go back 100 steps and multiply the rate by F; needs --rollbacks"},
    {"min-lr", MIN_LR, "RATE", .doc = "Go no lower than this"},

    {.doc = "The model:", .group = 6},
    {"signature", SIGNATURE, "NAME", .doc = "The signature that trains (default train)"},
    {"eval-signature", EVAL_SIGNATURE, "NAME", .doc = "The one that evaluates (default evaluate)"},
    {"tags", TAGS, "TAGS", .doc = "Which graph of a SavedModel (default serve)"},
    {"train-op", TRAIN_OP, "OP", .doc = "The op that trains, in place of a signature"},
    {"loss", LOSS, "NAME", .doc = "The output or tensor to check for NaN (default loss)"},
    {"metric", METRIC, "TENSOR", .doc = "A scalar to follow beside a train op; repeatable"},
    {"init-op", INIT_OP, "OP", .doc = "The op that initialises a new run"},

    {.doc = "Running:", .group = 7},
    {"threads", THREADS, "N", .doc = "Threads to compute on (default: one a core)"},
    {"rollbacks", ROLLBACKS, "N", .doc = "After NaN, retry from the last checkpoint up to N times"},
    {"watchdog", WATCHDOG, "S", .doc = "Give up on a step that takes over S seconds"},
    {"stop-grace", STOP_GRACE, "S",
     .doc = "After a signal, wait up to S seconds for the step to end (default 120)"},
    {"time-limit", TIME_LIMIT, "TIME",
     .doc = "Save and exit 75 within TIME, in seconds or as 3:50:00 or 1-00:00:00 (default: by the "
            "end of the Slurm job; 0 for none)"},
    {"quiet", QUIET, .doc = "Log only warnings and errors"},
    {0},
};

static const char help[] =
    "Trains a SavedModel, a .meta file or a GraphDef. Run the same command again to resume. "
    "On a signal such as SIGTERM or SIGINT it finishes the step, saves, and exits with status 75. "
    "With TF_CONFIG set, it is that task of a cluster."
    "\vExamples:\n"
    "  steward train model --logdir runs/a --data x=x.npy y=y.npy --epochs 10\n\n"
    "  steward train model --logdir runs/b --epochs 100 \\\n"
    "      --data x=train.csv:age-rooms y=train.csv:price \\\n"
    "      --eval-data x=test.csv:age-rooms y=test.csv:price \\\n"
    "      --keep-best mae --patience 5\n\n"
    "  steward train model --logdir runs/d --eval-split 0.1 --classes y \\\n"
    "      --data 'x=part-*.csv.gz:1-4' 'y=part-*.csv.gz:species'\n\n"
    "  steward train graph.pb --train-op train --logdir runs/c --steps 1000";

typedef struct {
    stw_train_flags flags;
    stw_flag_list *open_list; /* the list that a following INPUT=FILE is added to */
} parsing;

bool stw_train_has_eval_data(const stw_train_flags *flags) {
    return flags->eval_data.count > 0 || flags->reading.eval_split > 0 ||
           stw_cli_find_extra(flags->model, STW_EVAL_DATA_FILE);
}

static void check_evaluation(struct argp_state *state, stw_train_flags *flags) {
    if (flags->reading.eval_split > 0 && flags->eval_data.count > 0)
        STW_CLI_REFUSE(state, "give --eval-data or --eval-split, not both");
    if (flags->reading.eval_split > 0 && flags->data.count == 0)
        STW_CLI_REFUSE(state, "--eval-split needs --data; export a dataset with validation_data");
    if (!stw_train_has_eval_data(flags) &&
        (flags->eval_steps != STW_DEFAULT || flags->keep_best || flags->patience ||
         flags->lr_patience || flags->eval_signature || flags->eval_feeds.count))
        STW_CLI_REFUSE(state,
                       "--eval-steps, --eval-signature, --eval-feed, --keep-best, --patience "
                       "and --lr-patience need --eval-data, --eval-split, or a model that "
                       "was exported with validation_data");
    if (flags->patience && !flags->keep_best) flags->keep_best = "loss";
}

static void check_learning_rate(struct argp_state *state, stw_train_flags *flags) {
    if (!flags->lr_patience && (flags->lr_metric || flags->lr_factor > 0))
        STW_CLI_REFUSE(state, "--lr-metric and --lr-factor need --lr-patience");
    if (flags->rollback_lr_factor > 0 && flags->rollbacks == 0)
        STW_CLI_REFUSE(state, "--rollback-lr-factor needs --rollbacks");
    if (flags->min_lr > 0 && !flags->lr_patience && flags->rollback_lr_factor == 0)
        STW_CLI_REFUSE(state, "--min-lr needs --lr-patience or --rollback-lr-factor");
    if (!flags->lr_metric) flags->lr_metric = "loss";
    if (flags->lr_factor == 0) flags->lr_factor = 0.1;
}

static void check(struct argp_state *state, stw_train_flags *flags) {
    if (!flags->logdir || !*flags->logdir)
        STW_CLI_REFUSE(state, "--logdir is missing: name a directory for the run");
    if (flags->steps != STW_DEFAULT && flags->epochs != STW_DEFAULT)
        STW_CLI_REFUSE(state, "give --steps or --epochs, not both");
    if (flags->save_steps != STW_DEFAULT && flags->save_secs != STW_DEFAULT)
        STW_CLI_REFUSE(state, "give --save-steps or --save-secs, not both");
    if (flags->signature && flags->train_op)
        STW_CLI_REFUSE(state, "give --signature or --train-op, not both");
    check_evaluation(state, flags);
    check_learning_rate(state, flags);
    if (!flags->warm_start &&
        (flags->warm_optimizer || flags->warm_skip.count || flags->warm_rename.count))
        STW_CLI_REFUSE(state, "--warm-optimizer, --warm-skip and --warm-rename need --warm-start");
    if (!flags->warm_start &&
        (flags->warm_include.count || flags->warm_exclude.count || flags->warm_strip_prefix))
        STW_CLI_REFUSE(state,
                       "--warm-include, --warm-exclude and --warm-strip-prefix need --warm-start");
}

/* These two return false for a key that is not theirs. */

static bool parse_warm_start(int key, char *text, struct argp_state *state,
                             stw_train_flags *flags) {
    switch (key) {
    case WARM_START: flags->warm_start = text; break;
    case WARM_OPTIMIZER: flags->warm_optimizer = true; break;
    case WARM_SKIP: flags->warm_skip.items[flags->warm_skip.count++] = text; break;
    case WARM_RENAME: stw_flag_list_add_pair(state, &flags->warm_rename, text, "LAYER=OLD"); break;
    case WARM_INCLUDE: flags->warm_include.items[flags->warm_include.count++] = text; break;
    case WARM_EXCLUDE: flags->warm_exclude.items[flags->warm_exclude.count++] = text; break;
    case WARM_STRIP_PREFIX: flags->warm_strip_prefix = text; break;
    default: return false;
    }
    return true;
}

static bool parse_evaluation(int key, char *text, struct argp_state *state,
                             stw_train_flags *flags) {
    switch (key) {
    case EVAL_STEPS:
        flags->eval_steps = stw_cli_integer(state, "--eval-steps", text, 1, INT64_MAX);
        break;
    case KEEP_BEST: flags->keep_best = text; break;
    case PATIENCE:
        flags->patience = (int)stw_cli_integer(state, "--patience", text, 1, INT_MAX);
        break;
    case LR_PATIENCE:
        flags->lr_patience = (int)stw_cli_integer(state, "--lr-patience", text, 1, INT_MAX);
        break;
    case LR_METRIC: flags->lr_metric = text; break;
    case LR_FACTOR: flags->lr_factor = stw_cli_fraction(state, "--lr-factor", text); break;
    case ROLLBACK_LR_FACTOR:
        flags->rollback_lr_factor = stw_cli_fraction(state, "--rollback-lr-factor", text);
        break;
    case MIN_LR: flags->min_lr = stw_cli_fraction(state, "--min-lr", text); break;
    default: return false;
    }
    return true;
}

static error_t parse(int key, char *text, struct argp_state *state) {
    parsing *self = state->input;
    stw_train_flags *flags = &self->flags;
    stw_flag_list *open_list = self->open_list;
    self->open_list = NULL;
    if (parse_warm_start(key, text, state, flags) || parse_evaluation(key, text, state, flags))
        return 0;
    switch (key) {
    case LOGDIR: flags->logdir = text; break;
    case DATA: self->open_list = stw_flag_list_add_source(state, &flags->data, text); break;
    case STEPS: flags->steps = stw_cli_integer(state, "--steps", text, 0, INT64_MAX); break;
    case EPOCHS: flags->epochs = stw_cli_integer(state, "--epochs", text, 0, INT_MAX); break;
    case BATCH_SIZE:
        flags->batch_size = stw_cli_integer(state, "--batch-size", text, 1, INT_MAX);
        flags->has_batch_size = true;
        break;
    case SEED: flags->seed = stw_cli_integer(state, "--seed", text, 0, INT64_MAX); break;
    case NO_SHUFFLE: flags->keeps_order = true; break;
    case FEED: stw_flag_list_add_pair(state, &flags->feeds, text, "INPUT=VALUE"); break;
    case EVAL_FEED: stw_flag_list_add_pair(state, &flags->eval_feeds, text, "INPUT=VALUE"); break;
    case ACCEPT_MODEL: flags->accept_model = text; break;
    case DROP: flags->drop.items[flags->drop.count++] = text; break;
    case SAVE_STEPS:
        flags->save_steps = stw_cli_integer(state, "--save-steps", text, 1, INT64_MAX);
        break;
    case SAVE_SECS: flags->save_secs = stw_cli_seconds(state, "--save-secs", text); break;
    case KEEP: flags->keep = (int)stw_cli_integer(state, "--keep", text, 0, INT_MAX); break;
    case SAVE_RETRY: flags->save_retry_secs = stw_cli_duration(state, "--save-retry", text); break;
    case SNAPSHOT_LIMIT:
        flags->snapshot_limit = stw_cli_integer(state, "--snapshot-limit", text, 0, INT64_MAX);
        break;
    case EVAL_DATA:
        self->open_list = stw_flag_list_add_source(state, &flags->eval_data, text);
        break;
    case SIGNATURE: flags->signature = text; break;
    case EVAL_SIGNATURE: flags->eval_signature = text; break;
    case TAGS: flags->tags = text; break;
    case TRAIN_OP: flags->train_op = text; break;
    case LOSS: flags->loss = text; break;
    case METRIC: flags->metrics.items[flags->metrics.count++] = text; break;
    case INIT_OP: flags->init_op = text; break;
    case THREADS:
        flags->threads = (int)stw_cli_integer(state, "--threads", text, 1, STW_CLI_MOST_THREADS);
        break;
    case ROLLBACKS:
        flags->rollbacks = (int)stw_cli_integer(state, "--rollbacks", text, 0, INT_MAX);
        break;
    case WATCHDOG: flags->watchdog_secs = stw_cli_seconds(state, "--watchdog", text); break;
    case STOP_GRACE: flags->stop_grace_secs = stw_cli_seconds(state, "--stop-grace", text); break;
    case TIME_LIMIT: flags->time_limit_secs = stw_cli_duration(state, "--time-limit", text); break;
    case QUIET: flags->is_quiet = true; break;
    case ARGP_KEY_INIT:
        state->child_inputs[0] = &flags->reading;
        state->child_inputs[1] = &flags->cluster;
        break;
    case ARGP_KEY_SUCCESS: check(state, flags); break;
    default:
        self->open_list = open_list;
        return stw_cli_parse_model(key, text, state, &self->open_list, &flags->model);
    }
    return 0;
}

int stw_cli_train(int argc, char **argv) {
    parsing self = {.flags = {
                        .metrics = stw_flag_list_make("--metric", argc),
                        .data = stw_flag_list_make("--data", argc),
                        .eval_data = stw_flag_list_make("--eval-data", argc),
                        .feeds = stw_flag_list_make("--feed", argc),
                        .eval_feeds = stw_flag_list_make("--eval-feed", argc),
                        .drop = stw_flag_list_make("--drop", argc),
                        .warm_skip = stw_flag_list_make("--warm-skip", argc),
                        .warm_rename = stw_flag_list_make("--warm-rename", argc),
                        .warm_include = stw_flag_list_make("--warm-include", argc),
                        .warm_exclude = stw_flag_list_make("--warm-exclude", argc),
                        .batch_size = 32,
                        .steps = STW_DEFAULT,
                        .epochs = STW_DEFAULT,
                        .save_steps = STW_DEFAULT,
                        .save_secs = STW_DEFAULT,
                        .keep = 5,
                        .save_retry_secs = 3600,
                        .snapshot_limit = STW_DEFAULT,
                        .eval_steps = STW_DEFAULT,
                        .stop_grace_secs = 120,
                        .time_limit_secs = STW_DEFAULT,
                    }};
    const struct argp_child children[] = {STW_CLI_DATA_FLAGS, STW_CLI_CLUSTER_FLAGS, {0}};
    const struct argp parser = {options, parse, "MODEL --logdir DIR [--data INPUT=FILE...]",
                                .doc = help, .children = children};
    stw_cli_parse(&parser, argc, argv, &self);
    if (self.flags.is_quiet) stw_log_set_handler(stw_cli_log_quietly, NULL);

    stw_cli_block_sigpipe();
    stw_cli_on_stop_signal(STW_STOP_LATER);
    const stw_tensorflow_jobs *jobs = stw_cli_need_tensorflow();
    stw_cli_on_stop_signal(STW_STOP_AT_ONCE);
    return stw_cli_finish(jobs->train(&self.flags));
}
