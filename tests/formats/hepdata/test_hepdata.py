import json
import pickle

import pytest
import yaml

from bayeslimits.errors import InputError
from bayeslimits.formats import file_kind, load, load_points

BINS = ["a", "b", "c"]
PLAIN = {
    "observed": [52, 17, 4],
    "background": [48.5, 18.2, 3.1],
    "signal": [4.0, 5.5, 2.0],
    "covariance": [[30.25, 8.25, -1.1], [8.25, 9.0, 0.6], [-1.1, 0.6, 1.0]],
}
YIELDS = {"Data": PLAIN["observed"], "Total background": PLAIN["background"], "Signal": PLAIN["signal"]}


def variable(name, values):
    entries = [value if isinstance(value, dict) else {"value": value} for value in values]
    return {"header": {"name": name}, "values": entries}


def table(axes, columns):
    tree = {
        "independent_variables": [variable(f"axis {number}", axis) for number, axis in enumerate(axes)],
        "dependent_variables": [variable(name, values) for name, values in columns.items()],
    }
    return yaml.safe_dump(tree)


def pairs(labels=BINS, matrix=PLAIN["covariance"], name="Covariance", keep=lambda i, j: True):
    """The pairs come in an order that is not the yields', so that only their labels can place them."""
    kept = [(i, j) for i in (2, 0, 1) for j in (1, 2, 0) if keep(i, j)]
    axes = [[labels[i] for i, _ in kept], [labels[j] for _, j in kept]]
    return table(axes, {name: [matrix[i][j] for i, j in kept]})


def with_errors(errors):
    cells = [{"value": x, "errors": [{"symerror": e}]} for x, e in zip(PLAIN["background"], errors, strict=True)]
    return table([BINS], YIELDS | {"Total background": cells})


@pytest.fixture
def read(write):
    def read(yields=None, covariance=None, suffix="yaml", **options):
        path = write(f"yields.{suffix}", yields or table([BINS], YIELDS))
        return load(path, covariance=write(f"covariance.{suffix}", covariance or pairs()), **options)

    return read


@pytest.fixture
def same_as_json(write):
    def same_as_json(model, tree=PLAIN):
        plain = load(write("plain.json", tree))
        assert (model.samples, model.effects, model.nuisances) == (plain.samples, plain.effects, plain.nuisances)
        assert [bin.observed for bin in model.bins] == tree["observed"]

    return same_as_json


@pytest.mark.parametrize("keep", [lambda i, j: True, lambda i, j: i <= j, lambda i, j: i >= j])
def test_a_whole_or_half_matrix_is_placed_by_its_labels(read, same_as_json, keep):
    same_as_json(model := read(covariance=pairs(keep=keep)))
    assert [bin.name for bin in model.bins] == ["bin[a]", "bin[b]", "bin[c]"]


EDGES = [{"low": 0.1, "high": 0.2}, {"low": 0.2, "high": 0.4}, {"low": 0.4, "high": 1}]


@pytest.mark.parametrize(
    ("own", "other"), [(EDGES, EDGES), (EDGES, [0.15, 0.3, 0.7]), ([1, 2, 3], ["Bin 1", 2.0, "bin3"])]
)
def test_ways_to_write_one_label(read, same_as_json, own, other):
    same_as_json(read(table([own], YIELDS), pairs(other)))


def test_bins_with_two_labels(read, same_as_json):
    labels, order = [(0, "x"), (0, "y"), (1, "x")], [(i, j) for j in (1, 0, 2) for i in range(3)]
    axes = [[labels[pair[side]][axis] for pair in order] for side in (0, 1) for axis in (0, 1)]
    covariance = table(axes, {"Covariance": [PLAIN["covariance"][i][j] for i, j in order]})
    same_as_json(read(table(list(zip(*labels, strict=True)), YIELDS), covariance))


def test_a_published_model_in_four_tables_with_a_square_matrix(write, same_as_json, data_dir):
    tree = json.loads((data_dir / "simplified" / "buckley_90_bins.json").read_text())
    numbers = range(1, 91)
    first = write("1.yaml", table([numbers], {"Data Events": tree["observed"], "Signal Events": tree["signal"]}))
    means = write("2.yaml", table([numbers[::-1]], {"$m_1$": tree["background"][::-1]}))
    square = write("3.yaml", table([numbers], {f"Bin {n}": tree["covariance"][n - 1] for n in numbers}))
    third = write("4.yaml", table([numbers], {"$m_3$": tree["third_moment"]}))
    columns = {"background": "$m_1$", "third_moment": "#4"}
    model = load(first, tables=[means, third], covariance=square, columns=columns)
    backwards = {key: tree[key][::-1] for key in ("observed", "signal", "background", "third_moment")}
    same_as_json(model, backwards | {"covariance": [row[::-1] for row in tree["covariance"][::-1]]})
    with pytest.raises(InputError, match=r"no column of .*4.yaml is used"):
        load(first, tables=[means, third], covariance=square, columns={"background": "$m_1$"})


YIELDS_CSV = """#: table_doi: 10.17182/hepdata.0.v1/t1
#: name: Yields
#: description: Observed, "expected
and signal, yields.

#: data_file: yields.yaml
#: keyword observables: N
#: Process,,,Data
MET [GeV],MET [GeV] LOW,MET [GeV] HIGH,Events
150.0,100,200,52
300.0,200,400,17
700.0,400,1000,4

#: Process,,,Background
MET [GeV],MET [GeV] LOW,MET [GeV] HIGH,Events,stat +,stat -,"sys,all +","sys,all -"
150.0,100,200,48.5,3.3,-3.3,4.4,-4.4
300.0,200,400,18.2,0,0,16.5%,-16.5%
700.0,400,1000,3.1,1.2,-0.8,0,0

#: Process,,,Signal
MET [GeV],MET [GeV] LOW,MET [GeV] HIGH,Events
150.0,100,200,4.0
300.0,200,400,5.5
700.0,400,1000,2.0

"""
COVARIANCE_CSV = "#: name: Matrix\n#: data_file: matrix.yaml\nx,y,Covariance\n" + "".join(
    f"{x},{y},{PLAIN['covariance'][i][j]}\n"
    for i, x in enumerate([150, 300, 700])
    for j, y in enumerate([150, 300, 700])
)


def test_the_csv_download(read, same_as_json):
    with pytest.raises(InputError, match=r"#2  Events \(Process = Background\)"):
        read(YIELDS_CSV, COVARIANCE_CSV, "csv")
    columns = {"observed": "#1", "background": "Events (Process = Background)", "signal": "#3"}
    same_as_json(model := read(YIELDS_CSV, COVARIANCE_CSV, "csv", columns=columns))
    assert model.bins[0].name == "bin[100 to 200]"
    assert "differ" not in "".join(model.notes)
    with pytest.raises(InputError, match="3 columns are called 'Events'"):
        read(YIELDS_CSV, COVARIANCE_CSV, "csv", columns=columns | {"signal": "Events"})


def test_a_likelihood_curve_from_hepdata_is_still_a_curve(write):
    assert file_kind(write("c.csv", "#: name: Scan\n#: data_file: c.yaml\nmu,-2lnL\n0,0\n1,1\n")) == "curve"


def renamed(old, new):
    return table([BINS], {new if name == old else name: values for name, values in YIELDS.items()})


CORRELATION = [[1, 0.5, -0.2], [0.5, 1, 0.2], [-0.2, 0.2, 1]]


@pytest.mark.parametrize(
    ("yields", "covariance", "words"),
    [
        (table([[1, 2, 3]], YIELDS), pairs([0, 1, 2]), "lacks the bin '3' and it has the further bin '0'"),
        (None, pairs([1, 2, 3]), "never by their order"),
        (table([EDGES], YIELDS), pairs([*EDGES[:2], {"low": 0.5, "high": 0.9}]), "lacks the bin '0.4 to 1'"),
        (table([["a", "b", "a"]], YIELDS), None, "two rows have the label 'a'"),
        (None, pairs(["a", "b", "b"]), "lacks the bin 'c'"),
        (None, pairs(keep=lambda i, j: i == j), "no entry for the bins 'a' and 'b'"),
        (None, pairs(matrix=CORRELATION), "holds correlations"),
        (None, pairs(matrix=[[100 * x for x in row] for row in CORRELATION]), "holds correlations"),
        (None, pairs(name="Correlation coefficient"), "is not a covariance"),
        (None, pairs(name="Relative covariance"), "is not a covariance"),
        (None, pairs(matrix=[[9, 1, 0], [2, 9, 0], [0, 0, 9]]), "not symmetric"),
        (with_errors([55, 30, 10]), None, "relative, partial or from another fit"),
        (table([BINS], YIELDS | {"Pre-fit background": [1, 2, 3]}), None, "--column background=NAME"),
        (renamed("Signal", "T1tttt"), None, r"#\d  T1tttt"),
        (table([BINS], YIELDS | {"Data": [5.2, 1, 1]}), None, r"'Data': line \d+: the count must be a whole number"),
        (table([BINS], YIELDS | {"Signal": [1, "-", 1]}), None, r"'Signal': line \d+: the value must be a number"),
        (table([BINS], YIELDS | {"Signal": [1, 1]}), None, "'Signal' has 2 values, but the table has 3 rows"),
        (table([BINS], YIELDS).replace("name: Signal", "{name: Signal, units: Events / GeV}"), None, "unit of energy"),
        (table([], YIELDS), None, "needs an independent variable"),
        ("dependent_variables: 3", None, "line 1: dependent_variables must be a list"),
        (None, "name: Table 1", "not a HEPData table"),
    ],
    ids=lambda value: value if value and "\n" not in value else "",
)
def test_refusals(read, yields, covariance, words):
    with pytest.raises(InputError, match=words):
        read(yields, covariance)


def test_yields_alone_ask_for_the_covariance(refusal):
    assert "add --covariance FILE" in refusal("y.yaml", table([BINS], YIELDS))


def test_one_column_has_one_role(read):
    with pytest.raises(InputError, match="cannot be both"):
        read(columns={"signal": "Total background"})


def test_the_stated_errors_are_compared_with_the_matrix(read, same_as_json):
    assert "in these bins: b." in "".join(read(with_errors([5.5, 5, 1])).notes)
    same_as_json(read(with_errors([1, 1, 1]), pairs(matrix=CORRELATION)), PLAIN | {"covariance": CORRELATION})


def test_blind_counts_are_not_read(read):
    hidden = table([BINS], YIELDS | {"Data": ["secret", -1, 0.5]})
    absent = table([BINS], {name: values for name, values in YIELDS.items() if name != "Data"})
    for yields in (hidden, absent):
        assert [bin.observed for bin in read(yields, blind=True).bins] == [None] * 3


def test_the_hash_covers_the_matrix_and_the_choice_of_columns(read):
    yields = table([BINS], YIELDS | {"Other": [1, 2, 3]})
    models = read(yields), read(yields, pairs(keep=lambda i, j: i <= j)), read(yields, columns={"signal": "Other"})
    assert len({model.source.sha256 for model in models}) == 3


def test_a_scan_over_tables_of_signals_needs_no_files_later(write, same_as_json):
    shared = write("y.yaml", table([BINS], {name: YIELDS[name] for name in ("Data", "Total background")}))
    covariance = write("c.yaml", pairs())
    signals = [write(f"m{mass}.yaml", table([BINS[::-1]], {"Signal": [mass, 2, 3]})) for mass in (10, 20)]
    points = pickle.dumps(load_points(signals, tables=shared, covariance=covariance))
    for path in (shared, covariance, *signals):
        path.unlink()
    same_as_json(pickle.loads(points)[1].model(), PLAIN | {"signal": [3, 2, 20]})


def test_bins_keep_their_edges(read):
    assert [bin.edges for bin in read(table([EDGES], YIELDS), pairs(EDGES)).bins] == [(0.1, 0.2), (0.2, 0.4), (0.4, 1)]
