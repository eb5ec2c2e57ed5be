/* All of libsteward. The TensorFlow engine is in <steward/tensorflow.h>. */
#ifndef STEWARD_STEWARD_H
#define STEWARD_STEWARD_H

#include <steward/bundle.h>
#include <steward/event_reader.h>
#include <steward/event_writer.h>
#include <steward/hooks.h>
#include <steward/log.h>
#include <steward/loop.h>
#include <steward/monitor.h>
#include <steward/monitored_session.h>
#include <steward/queue_runner.h>
#include <steward/record_reader.h>
#include <steward/run_directory.h>
#include <steward/safetensors.h>
#include <steward/state.h>
#include <steward/supervisor.h>
#include <steward/training_session.h>

#endif
