from recsys_assets.defs.metadata import training


def test_a_curve_whose_short_epoch_lacks_a_loss_keeps_its_columns():
    curve = [{"click": 0.5, "alignment": 0.25, "seconds": 1.0}, {"click": 0.75, "seconds": 2.0}]
    last = training(curve)["curve"].value.splitlines()[-1]
    assert [cell.strip() for cell in last.strip("|").split("|")] == ["2", "0.75", "", "2"]
