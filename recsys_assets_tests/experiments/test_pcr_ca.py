import pytest
import torch
from click.testing import CliRunner

from recsys_assets.cli import recsys
from recsys_assets.content.autoencoder import AutoEncoder
from recsys_assets.experiments.pcr_ca.baselines import Mim, Mmdin, SaviorRec
from recsys_assets.experiments.pcr_ca.tables import EXPERIMENTS
from recsys_assets.experiments.study import Study
from recsys_assets.experiments.trials import identity
from recsys_assets.ranking.pcr_ca.attention import Vectors
from recsys_assets.ranking.pcr_ca.network import PcrCa
from recsys_assets.settings.codebook import CodebookSettings
from recsys_assets.settings.models import RankingSettings


def network(kind):
    torch.manual_seed(0)
    return kind(10, AutoEncoder(8, CodebookSettings()), RankingSettings(features=False)).eval()


def inputs():
    """Three users, with five, two and no items."""
    history, candidates = (Vectors(torch.randn(3, count, 16), torch.randn(3, count, 64)) for count in (5, 4))
    return history, candidates, torch.arange(5) < torch.tensor([[5], [2], [0]])


@pytest.mark.parametrize("kind", [Mmdin, Mim, SaviorRec])
def test_a_baseline_trains_all_its_parts_and_ignores_padding(kind):
    model, (history, candidates, present) = network(kind), inputs()
    logits = model(history, candidates, present, None).by_vectors
    padded = Vectors(*(part + 5 * ~present[..., None] for part in history))
    torch.testing.assert_close(model(padded, candidates, present, None).by_vectors, logits)
    logits.sum().backward()
    shared = dict(network(PcrCa).named_parameters())
    own = [weight for name, weight in model.named_parameters() if name not in shared]
    assert own
    assert all(weight.grad.any() for weight in own)


def test_saviorrec_starts_as_dual_attention():
    ours, theirs, given = network(PcrCa), network(SaviorRec), inputs()
    theirs.by_id.attention.by_id, theirs.by_meaning.attention.by_id = ours.attention.by_id, ours.attention.by_meaning
    torch.testing.assert_close(theirs(*given, None), ours(*given, None))


@pytest.mark.parametrize(("kind", "crosses"), [(Mmdin, False), (Mim, True), (SaviorRec, True)])
def test_which_baselines_let_text_weigh_ids(kind, crosses):
    model, (history, candidates, present) = network(kind), inputs()
    other_texts = candidates._replace(semantic=torch.randn(3, 4, 64))
    before, after = (model.attend(history, asked, present)[..., :16] for asked in (candidates, other_texts))
    assert torch.equal(before, after) != crosses


def test_rows_have_equal_features_and_only_pcr_ca_is_repeated(built_home):
    study, rows = Study(built_home), [row for experiment in EXPERIMENTS for row in experiment.rows]
    with_cosines = [row.label for row in rows if study.changed(row.changes).settings.ranking.text_features]
    assert with_cosines == ["PCR-CA, with text cosines (our default)"]
    assert len({identity(study, row) for row in rows}) == len(rows) - 2


def test_the_table_from_the_command_line(home):
    options = ["--seeds=1", "--only=base", "--only=mv-dnn", "--only=savior", "--set=ranking.epochs=1"]
    command = ["experiment", "pcr-ca", f"--home={home.root}", "--set=ranking.candidates=20", *options]
    result = CliRunner().invoke(recsys, command, catch_exceptions=False)
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in result.stdout.splitlines() if "|" in line]
    rows = {line[0]: dict(zip(lines[0], line, strict=True)) for line in lines[2:5]}
    assert list(rows) == ["Base", "MV-DNN", "SaviorRec"]
    assert len({row["AUC"] for row in rows.values()}) == 3
    assert all(float(row["AUC"]) > 55 and float(row["NDCG@10"]) > 0 for row in rows.values())
    assert not {"Over 500", "Tail in top 10"} & set(lines[0])  # the store has fewer apps
    assert float(lines[-1][1]) == pytest.approx(float(rows["SaviorRec"]["AUC"]) - float(rows["Base"]["AUC"]), abs=0.011)
    again = CliRunner().invoke(recsys, command)
    assert (again.stdout, "Running" in result.stderr, "Running" in again.stderr) == (result.stdout, True, False)
