"""TensorBoard judges what the writer wrote, and the readers read what TensorFlow wrote.

The library is called through ctypes alone, as a binding would call it.
"""

import ctypes as c
import json
import subprocess

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing import data_provider, plugin_event_multiplexer
from tensorboard.plugins import base_plugin
from tensorboard.plugins.graph.graphs_plugin import GraphsPlugin
from tensorboard.plugins.histogram.histograms_plugin import HistogramsPlugin
from tensorboard.plugins.hparams.hparams_plugin import HParamsPlugin
from tensorboard.plugins.image.images_plugin import ImagesPlugin
from tensorboard.plugins.scalar.scalars_plugin import ScalarsPlugin
from tensorboard.plugins.text.text_plugin import TextPlugin
from tensorboard.util import tensor_util
from tensorflow.python.client import timeline
from werkzeug.test import Client

v1 = tf.compat.v1
START = 1


def struct(**fields):
    return type("Struct", (c.Structure,), {"_fields_": list(fields.items())})


Hparam = struct(name=c.c_char_p, kind=c.c_int, number=c.c_double, string=c.c_char_p)
Record = struct(data=c.c_void_p, size=c.c_size_t, offset=c.c_uint64)
Point = struct(step=c.c_int64, wall_time=c.c_double, value=c.c_double)
Curve = struct(tag=c.c_char_p, count=c.c_size_t, points=c.POINTER(Point))
Value = struct(tag=c.c_char_p, kind=c.c_int, has_metadata=c.c_bool, scalar=c.c_double)
Event = struct(
    kind=c.c_int,
    step=c.c_int64,
    wall_time=c.c_double,
    session_log=c.c_int,
    checkpoint_path=c.c_char_p,
    tag=c.c_char_p,
    payload=c.c_void_p,
    payload_size=c.c_size_t,
    value_count=c.c_size_t,
    values=c.POINTER(Value),
)


class Steward:
    def __init__(self, path):
        self.library = c.CDLL(str(path))
        self.library.stw_status_message.restype = c.c_char_p
        self.library.stw_curves_get.restype = c.POINTER(Curve)

    def call(self, name, *arguments):
        function = getattr(self.library, f"stw_{name}")
        function.restype = c.c_void_p
        kinds = {int: c.c_int64, float: c.c_double, str: str.encode}
        status = function(*(kinds.get(type(a), lambda same: same)(a) for a in arguments))
        assert not status, self.library.stw_status_message(c.c_void_p(status))

    def make(self, name, *arguments):
        handle = c.c_void_p()
        self.call(name, *arguments, c.byref(handle))
        return handle

    def write(self, directory, *events):
        """Each event is the end of a stw_event_writer_ function's name, and its arguments."""
        writer = self.make("event_writer_create", str(directory), None)
        for kind, *arguments in events:
            tensors = {i: self.wrap(a) for i, a in enumerate(arguments) if hasattr(a, "dtype")}
            arguments = [tensors.get(i, a) for i, a in enumerate(arguments)]
            self.call(f"event_writer_{kind}", writer, *arguments)
            for tensor in tensors.values():
                self.library.stw_tensor_destroy(tensor)
        self.call("event_writer_finish", writer)

    def wrap(self, array):
        dtype = tf.as_dtype(array.dtype).as_datatype_enum
        dims, data = array.ctypes.shape, array.ctypes.data_as(c.c_void_p)
        return self.make("tensor_wrap", dtype, array.ndim, dims, data, None, None)

    def read(self, what, item_type, path):
        reader, item = self.make(f"{what}_reader_open", str(path)), c.POINTER(item_type)()
        while self.call(f"{what}_reader_next", reader, c.byref(item)) or item:
            yield item.contents
        getattr(self.library, f"stw_{what}_reader_destroy")(reader)

    def values(self, directory):
        kinds = ["other", "scalar", "histogram", "image", "audio", "text", "hparams", "tensor"]
        return [
            (value.tag.decode(), kinds[value.kind])
            for path in sorted(directory.iterdir())
            for event in self.read("event", Event, path)
            for value in event.values[: event.value_count]
        ]

    def curves(self, directory):
        curves, found = self.make("curves_read", str(directory)), {}
        while curve := self.library.stw_curves_get(curves, c.c_size_t(len(found))):
            points = curve[0].points[: curve[0].count]
            found[curve[0].tag.decode()] = [[p.wall_time, p.step, p.value] for p in points]
        self.library.stw_curves_destroy(curves)
        return found


@pytest.fixture(scope="module")
def steward(build):
    return Steward(build / "libsteward.so")


def ask(plugin, directory, route, **query):
    """The answer of a TensorBoard plugin to the request that its dashboard would make."""
    runs = plugin_event_multiplexer.EventMultiplexer(tensor_size_guidance={"scalars": 0})
    runs.AddRunsFromDirectory(str(directory)).Reload()
    provider = data_provider.MultiplexerDataProvider(runs, str(directory))
    app = plugin(base_plugin.TBContext(data_provider=provider)).get_plugin_apps()[route]
    response = Client(app).get(query_string={"run": ".", **query})
    assert response.status_code == 200, response.data
    return response.json if response.is_json else response.data


@pytest.fixture(scope="module")
def traced():
    """A graph, and the metadata of a traced run of it across two devices."""
    with tf.Graph().as_default() as graph:
        with tf.device("/cpu:0"):
            # With float32, oneDNN would put an op of another name in the place of MatMul.
            left, right = tf.split(tf.random.normal([64, 32], dtype=tf.float64), 2, name="halves")
        with tf.device("/cpu:1"):
            product = tf.matmul(left, tf.tanh(right), name="product")
        metadata = v1.RunMetadata()
        options = v1.RunOptions(trace_level=v1.RunOptions.FULL_TRACE)
        with v1.Session(config=v1.ConfigProto(device_count={"CPU": 2})) as session:
            session.run(product, options=options, run_metadata=metadata)
    return graph.as_graph_def(), metadata


def test_scalars_make_one_curve_across_a_kill(steward, tmp_path):
    def life(steps, value):
        scalars = (("scalar", "损失/loss", value, step) for step in steps)
        steward.write(tmp_path, ("session_log", START, None, steps[0]), *scalars)

    life(range(1, 200), 0.5)
    (first,) = tmp_path.iterdir()
    first.write_bytes(first.read_bytes()[:-3])
    life(range(150, 300), 0.25)
    shown = ask(ScalarsPlugin, tmp_path, "/scalars", tag="损失/loss")
    assert [point[1:] for point in shown] == [[s, 0.5 if s < 150 else 0.25] for s in range(1, 300)]
    assert steward.curves(tmp_path) == {"损失/loss": shown}


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "int64"])
def test_histograms_match_numpy(steward, tmp_path, dtype):
    values = np.random.default_rng(0).normal(0, 25, [50, 20]).astype(dtype)
    steward.write(tmp_path, ("histogram", "w", values, 3))
    ((_, step, buckets),) = ask(HistogramsPlugin, tmp_path, "/histograms", tag="w")
    counts, edges = np.histogram(values.astype("float64"), 30)
    assert step == 3
    np.testing.assert_allclose(buckets, np.c_[edges[:-1], edges[1:], counts], atol=1e-4)


def test_histograms_leave_out_what_is_not_finite(steward, tmp_path):
    arrays = [[np.nan, 2, np.inf, 2], [np.nan], []]
    steward.write(tmp_path, *(("histogram", "w", np.array(a), i) for i, a in enumerate(arrays)))
    shown = ask(HistogramsPlugin, tmp_path, "/histograms", tag="w")
    assert [buckets for _, _, buckets in shown] == [[[2, 2, 2]], [], []]


@pytest.mark.parametrize("shape", [(5, 7), (5, 7, 1), (5, 7, 3), (90, 70, 4)])
def test_images_keep_their_pixels(steward, tmp_path, shape):
    pixels = np.random.default_rng(0).integers(0, 256, shape, "uint8")
    levels = (pixels / 255).astype("float32")
    pixels.flat[:3], levels.flat[:3] = [0, 0, 255], [np.nan, -4, 9]
    steward.write(tmp_path, ("image", "x", pixels, 1), ("image", "x", levels, 2))
    shown = ask(ImagesPlugin, tmp_path, "/images", tag="x")
    assert [image["step"] for image in shown] == [1, 2]
    for image in shown:
        key = image["query"].removeprefix("blob_key=")
        png = ask(ImagesPlugin, tmp_path, "/individualImage", blob_key=key)
        np.testing.assert_array_equal(tf.io.decode_png(png), np.atleast_3d(pixels))


def test_text_is_shown_even_when_cut_within_a_character(steward, tmp_path):
    steward.write(tmp_path, ("text", "t", "**é**", 1), ("text", "t", "a€".encode()[:-1], 2))
    shown = [entry["text"] for entry in ask(TextPlugin, tmp_path, "/text", tag="t")]
    assert shown == ["<p><strong>é</strong></p>", "<p>a??</p>"]


def test_hyperparameters_have_scalars_as_metrics(steward, tmp_path):
    for run, rate in {"a": 0.5, "b": 0.25}.items():
        hparams = (Hparam * 4)(
            (b"rate", 0, rate), (b"opt", 1, 0, b"adam"), (b"bias", 2, 0), (b"clip", 0, np.inf)
        )
        steward.write(tmp_path / run, ("hparams", hparams, 4), ("scalar", "loss", rate * 2, 9))
    query = {"allowedStatuses": ["STATUS_UNKNOWN"], "sliceSize": 10}
    rows = ask(HParamsPlugin, tmp_path, "/session_groups", request=json.dumps(query))
    shown = {
        row["name"]: (row["hparams"], [(m["name"]["tag"], m["value"]) for m in row["metricValues"]])
        for row in rows["sessionGroups"]
    }
    others = {"opt": "adam", "bias": False, "clip": "inf"}
    assert shown == {
        "a": ({"rate": 0.5, **others}, [("loss", 1)]),
        "b": ({"rate": 0.25, **others}, [("loss", 0.5)]),
    }


def test_the_hyperparameters_tensor_is_an_empty_vector(steward, tmp_path):
    steward.write(tmp_path, ("hparams", (Hparam * 1)((b"rate", 0, 0.5)), 1))
    [path] = tmp_path.glob("*tfevents*")
    [value] = (v for event in v1.train.summary_iterator(str(path)) for v in event.summary.value)
    assert tensor_util.make_ndarray(value.tensor).shape == (0,)


def test_the_graph_and_its_run_metadata_are_shown(steward, tmp_path, traced):
    graph, metadata = (message.SerializeToString() for message in traced)
    steward.write(
        tmp_path,
        ("graph", graph, len(graph), 0),
        ("run_metadata", "step_2", metadata, len(metadata), 2),
    )
    assert b'name: "product"' in ask(GraphsPlugin, tmp_path, "/graph")
    assert b'node_name: "product"' in ask(GraphsPlugin, tmp_path, "/run_metadata", tag="step_2")


def v1_summary():
    with tf.Graph().as_default(), v1.Session() as session:
        v1.summary.scalar("s", 1.5)
        v1.summary.histogram("h", [1.0, 2.0])
        v1.summary.image("i", tf.zeros([1, 2, 2, 3]), max_outputs=1)
        v1.summary.audio("a", tf.zeros([1, 8]), 8000, max_outputs=1)
        v1.summary.text("t", tf.constant("words"))
        v1.summary.tensor_summary("m", tf.eye(2, dtype=tf.complex64))
        return session.run(v1.summary.merge_all())


def test_a_graphs_summary_passes_through_as_tensorflows_writer_leaves_it(steward, tmp_path):
    summary = v1_summary()
    steward.write(tmp_path / "ours", *(("summary", summary, len(summary), s) for s in (1, 2)))
    with tf.Graph().as_default(), v1.summary.FileWriter(tmp_path / "theirs") as writer:
        for step in (1, 2):
            writer.add_summary(summary, step)
    ours, theirs = (
        [(e.step, e.file_version, e.summary) for e in v1.train.summary_iterator(str(path))]
        for path in sorted(tmp_path.glob("*/*"))
    )
    assert ours == theirs
    kinds = {"s": "scalar", "h": "histogram", "i/image": "image", "a/audio": "audio"}
    kinds |= {"t": "text", "m": "tensor"}
    assert steward.values(tmp_path / "theirs") == 2 * list(kinds.items())


def test_tensorflow_2_summaries_are_read(steward, tmp_path):
    writer = tf.summary.create_file_writer(str(tmp_path))
    with writer.as_default(step=4):
        tf.summary.scalar("s", 0.1)
        tf.summary.histogram("h", [1.0])
        tf.summary.image("i", tf.zeros([1, 2, 2, 3]))
        tf.summary.text("t", "words")
    writer.close()
    kinds = {"s": "scalar", "h": "histogram", "i": "image", "t": "text"}
    assert steward.values(tmp_path) == list(kinds.items())
    assert steward.curves(tmp_path) == {"s": ask(ScalarsPlugin, tmp_path, "/scalars", tag="s")}


def test_scalar_tensors_of_every_encoding_are_read_across_files(steward, tmp_path):
    dtypes = [tf.float32, tf.float64, tf.float16, tf.bfloat16, tf.int32, tf.int64]
    with tf.Graph().as_default():
        writer = v1.summary.FileWriter(tmp_path, filename_suffix=".0")
        for step, dtype in enumerate(dtypes):
            summary = v1.Summary()
            value = summary.value.add(tag="s", tensor=tf.make_tensor_proto(step + 1, dtype))
            if step == 0:
                value.metadata.plugin_data.plugin_name = "scalars"
            if step == 3:
                writer.close()
                writer = v1.summary.FileWriter(tmp_path, filename_suffix=".1")
            writer.add_summary(summary, step)
        writer.close()
    assert [point[1:] for point in steward.curves(tmp_path)["s"]] == [[s, s + 1] for s in range(6)]


def test_tensorflows_records_are_read(steward, tmp_path):
    records = [np.random.default_rng(0).bytes(size) for size in (0, 1, 5000, 300000, 7)]
    with tf.io.TFRecordWriter(str(tmp_path / "data")) as writer:
        for record in records:
            writer.write(record)
    found = steward.read("record", Record, tmp_path / "data")
    assert [c.string_at(record.data, record.size) for record in found] == records


@pytest.mark.parametrize("shown", [[], ["dataflow"], ["dataflow", "memory"]])
def test_the_chrome_trace_agrees_with_tensorflows(build, tmp_path, traced, shown):
    metadata = traced[1]
    (tmp_path / "run").write_bytes(metadata.SerializeToString())
    ours = subprocess.check_output([build / "tests/chrome_trace", tmp_path / "run", *shown])
    theirs = timeline.Timeline(metadata.step_stats).generate_chrome_trace_format(
        show_dataflow="dataflow" in shown, show_memory="memory" in shown
    )

    def summarize(trace):
        events = json.loads(trace)["traceEvents"]
        names = {e["pid"]: e["args"]["name"] for e in events if e["ph"] == "M"}
        ops = [e for e in events if e["ph"] == "X" and e["name"] != "unknown"]
        return (
            sorted((names[e["pid"]], e["args"]["name"], e["name"], e["ts"], e["dur"]) for e in ops),
            sorted((e["ph"], e["name"]) for e in events if e["ph"] in "NOD"),
            {e["ph"] for e in events},
        )

    assert summarize(ours) == summarize(theirs)
    assert any(op[1:3] == ("product", "MatMul") for op in summarize(ours)[0])
    events = json.loads(ours)["traceEvents"]
    arrows = {e["name"] for e in events if e["ph"] == "t"}
    assert ("halves" in arrows) == ("dataflow" in shown)
    totals = [total for e in events if e["ph"] == "C" for total in e["args"].values()]
    if "memory" in shown:
        assert max(totals) >= 64 * 32 * 8 and min(totals) == totals[-1] == 0
