from dataclasses import replace

from conftest import SHORT_RUNTIME
from lightning import Callback, Trainer

from nidaug.models import VAEGANModule
from nidaug.training import callbacks


def test_checkpoints_are_saved_by_elapsed_time(vgm, tmp_path, monkeypatch):
    minutes, saved = [0], []
    monkeypatch.setattr(callbacks, "monotonic", lambda: 60 * minutes[0])
    monkeypatch.setattr(Trainer, "save_checkpoint", lambda *_, **__: saved.append(minutes[0]))

    class MinutePerEpoch(Callback):
        def on_train_epoch_start(self, *_):
            minutes[0] += 1

    data = vgm[0].copy_with_splits(vgm[0].rows, None, epoch_rows=2)
    runtime = replace(SHORT_RUNTIME, schedule=1, callbacks=[MinutePerEpoch()], checkpoints=tmp_path)
    runtime.fit(VAEGANModule(data.shape, backbone="mlp"), data, stage="gan", epochs=40, seed=0)
    assert saved == [1, 2, 4, 8, 16, 26, 36, 40]
