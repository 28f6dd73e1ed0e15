import pytest

from t2t_guard import BadIdError
from tests.objects.test_trainers import stock
from tests.support.doc_sessions import blocks_of


def test_the_readmes_audit_and_guards_run_as_printed(tmp_path, capsys):
    trainer = stock(tmp_path)
    variables = {"trainer": trainer, "model": trainer.model, "loader": trainer.get_train_dataloader()}
    _, auditing, guarding = blocks_of("README.md", "python")
    exec(auditing + guarding, variables)

    assert capsys.readouterr().out.startswith("CLEAN")
    batch = next(iter(variables["loader"]))
    with pytest.raises(BadIdError):
        trainer.model(**{**batch, "labels": batch["labels"] + 100})
