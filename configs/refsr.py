"""Reference super-resolution: python -m gunet_jax.main --config=configs/refsr.py[:VARIANT]

(none)          the paper's network with a scrambled reference; a few minutes on two cores
smoke           a tiny run, under a minute
paper           the paper's batch, image size and optimiser; for a GPU
release-single  the first stage of the shipped `refsr`, which sees no reference
release         its second stage, which adds the fusion; see docs/model-card-refsr.md
x2              after either of those, as in `:release+x2`: the network for factors up to 2

The paper's other networks, alone or after another variant, as in `:paper+baseline`:

baseline        no reference (Section 4.2.1)
grey            the scrambled reference without colour (4.3)
pretrained      starts from the baseline in `init_from` (4.4)
texture, dense  the two attempts of Section 4.5; they download VGG16
"""

from ml_collections import ConfigDict

from gunet_jax.training.config import trainer_config, with_variant


def _default() -> ConfigDict:
    config = trainer_config("refsr")
    config.update(steps=500, batch_size=4)
    config.texture_weight = 0.0
    config.optimizer.update(
        name="muon", learning_rate=2e-3, warmup_steps=20, decay_end=config.steps, average_decay=0.99
    )
    config.report.validation_images = 16

    config.model = model = ConfigDict()
    model.name = "paper"  # Or "guided", which is what ships.
    model.paper = paper = ConfigDict()  # See gunet_jax.refsr.paper.network.PaperSR.
    paper.reference = "scrambled"
    paper.matcher = "l2"  # Or "l1", "hog", "vgg".
    paper.features = 64
    paper.blocks = 6
    paper.reference_blocks = 3
    paper.zero_output = True
    model.guided = guided = ConfigDict()  # See gunet_jax.refsr.network.GuidedSR.
    guided.features = 32
    guided.hidden = 64
    guided.blocks = 8
    guided.trust_blocks = 3
    guided.scale = 4
    guided.adaptive = False  # The release variants turn this on, and the next off.
    guided.two_passes = True

    config.data = data = ConfigDict()
    data.train_dir = ""  # A folder for each subject, or an Oxford archive; "" draws flowers.
    data.test_dir = ""  # "" evaluates on the validation split.
    data.drawn_classes = 40
    data.validation_fraction = 0.15
    data.crop = 64  # In large pixels.
    data.pool_photos = 640  # Held in memory at once.
    data.steps_per_pool = 1000
    data.per_class = 3  # The photos of a class that the paper's networks train on.
    data.photo_dir = ""  # For "guided": single photos, whose references are made up.
    data.photo_share = 0.4
    data.drawn_share = 0.0  # For "guided": of photos, which generated pictures replace.
    data.jpeg_share = 0.2  # For "guided": of small images, which are degraded and compressed.
    data.uncompressed_share = 0.0  # These are degraded only. The rest are shrunk cleanly.

    config.eval = evaluation = ConfigDict()
    evaluation.shipped = "refsr"  # What --mode=eval scores when nothing has been trained.
    evaluation.rivals = "refsr"  # Anything that gunet_jax.load takes, comma-separated.
    evaluation.protocol = "flowers"  # Table 1 and Figures 3, 5 and 6; or "photos".
    evaluation.scales = "4"  # For "photos"; any of 2, 3 and 4, comma-separated.
    evaluation.matchers = "l1,l2,hog"  # Those in Figure 3; add "vgg".

    config.benchmark = benchmark = ConfigDict()  # See docs/performance.md.
    benchmark.parts = "inference,train,peers"  # Also "commands".
    benchmark.sizes = "256x256,1280x720"  # Of the result.
    benchmark.precisions = "float32"
    benchmark.peer_size = "1920x1080"
    benchmark.seconds = 2.0
    return config


def _smoke(config: ConfigDict) -> None:
    config.steps = 10
    config.optimizer.update(warmup_steps=0, name="adam")
    config.model.paper.update(features=8, blocks=1, reference_blocks=1)
    config.model.guided.update(features=8, hidden=8, blocks=1, trust_blocks=1)
    config.data.update(drawn_classes=4, crop=32, pool_photos=24)
    config.report.update(log_every=5, validation_images=2)
    config.benchmark.update(parts="inference,train", sizes="256x256", seconds=0.1)


def _paper(config: ConfigDict) -> None:
    config.update(steps=20_000, batch_size=15)  # The paper does not say how long it trained.
    config.optimizer.update(
        name="adam", learning_rate=1e-4, warmup_steps=0, decay_end=0, average_decay=0.0
    )
    config.model.paper.zero_output = False
    config.data.update(crop=160, validation_fraction=0.05)
    config.report.update(log_every=100, validate_every=1000)


def _pretrained(config: ConfigDict) -> None:
    config.init_from = "runs/refsr-baseline"
    config.model.paper.zero_output = True


def _dense(config: ConfigDict) -> None:
    config.model.paper.reference = "dense"
    config.data.update(pool_photos=min(config.data.pool_photos, 128), steps_per_pool=250)


def _guided(config: ConfigDict, *, steps: int, learning_rate: float) -> None:
    config.update(steps=steps, batch_size=8)
    config.model.name = "guided"
    config.optimizer.update(
        learning_rate=learning_rate,
        warmup_steps=50,
        decay_end=steps,
        average_decay=0.995,
    )
    config.model.guided.update(adaptive=True, two_passes=False)
    config.data.update(crop=128, pool_photos=400, jpeg_share=0.52, uncompressed_share=0.08)
    config.data.drawn_share = 0.2
    config.report.validate_every = 1000
    config.eval.update(protocol="photos", rivals="", scales="4,2")
    config.benchmark.sizes = "256x256,1280x720,1920x1080,2400x2400,3840x2160"


def _release_single(config: ConfigDict) -> None:
    _guided(config, steps=20_000, learning_rate=2.5e-3)
    config.batch_size = 16
    config.optimizer.update(weight_decay=0.02, average_decay=0.998)
    config.model.guided.trust_blocks = 0
    config.data.photo_share = 0.6


def _release(config: ConfigDict) -> None:
    _guided(config, steps=9000, learning_rate=2.5e-3)
    config.optimizer.update(weight_decay=0.02, average_decay=0.997)
    config.data.update(pool_photos=300, steps_per_pool=1500, photo_share=0.4)


def _x2(config: ConfigDict) -> None:
    config.model.guided.update(
        scale=2, blocks=4, trust_blocks=config.model.guided.trust_blocks // 2
    )
    config.data.crop = 64
    config.eval.scales = "2"


_VARIANTS = {
    "smoke": _smoke,
    "paper": _paper,
    "release-single": _release_single,
    "release": _release,
    "x2": _x2,
    "baseline": lambda config: config.model.paper.update(reference="none"),
    "grey": lambda config: config.model.paper.update(reference="grey"),
    "pretrained": _pretrained,
    "texture": lambda config: config.update(texture_weight=1e-4),
    "dense": _dense,
}


def get_config(variant: str = "") -> ConfigDict:
    return with_variant(_default(), variant, _VARIANTS)
