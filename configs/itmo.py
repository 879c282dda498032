"""Inverse tone mapping: python -m gunet_jax.main --config=configs/itmo.py[:VARIANT]

(none)         the paper's network with what makes it learn fast; some minutes on two cores
smoke          a tiny run, under a minute
paper          the paper's settings; a week on its GPU
paper-small    the paper's network, inputs and loss on small crops, which learn little in 600 steps
release        makes the shipped `itmo`; see docs/model-card.md
finetune       adapts the shipped `itmo` to the images in data.train_dir
lighting       makes the network that gives a panorama its sun; it needs data.train_dir
paper-release  makes the shipped `itmo-paper`
recipe         the network that was `itmo` in version 0.2, which raises only clipped highlights
"""

from ml_collections import ConfigDict, config_dict

from gunet_jax.training.config import trainer_config, with_variant


def _paper_small() -> ConfigDict:
    """Defines every field. The other variants, the default among them, change this one."""
    config = trainer_config("itmo")
    config.loss = "l1_cosine"  # Or "pu21".

    config.model = model = ConfigDict()
    model.name = "unet"  # Or "gain", "lighting", "recipe", "expandnet", "colornet", "hdrcnn".
    model.output = "sigmoid"  # Of "unet": "curve" or "sigmoid"; see gunet_jax/itmo/paper_net.py.
    model.unet = unet = ConfigDict()  # See gunet_jax.UNet.
    unet.features = (16, 32, 64, 128)
    unet.down = "strided"
    unet.fuse = "guided"
    unet.repeats = 0
    unet.bottleneck = 4
    unet.radius = config_dict.placeholder(int)  # None is Eq. 7.
    unet.eps = 1e-3
    unet.guide_limit = config_dict.placeholder(float)
    unet.add_skip = False
    unet.context = False
    unet.batch_norm = True
    unet.padding = "reflect"
    unet.start = "random"
    # These apply to "gain" and "recipe", which study a grid of samples and not the whole photo.
    model.cells = 96  # Along each side of the grid.
    model.pipeline = pipeline = ConfigDict()  # See gunet_jax/itmo/gain_tiles.py.
    pipeline.cell = 6
    pipeline.grain = 0.0
    pipeline.screen = ()

    config.data = data = ConfigDict()
    data.train_dir = ""  # HDR files at any depth, or prepared shards; "" generates scenes.
    data.real_inputs = True  # An HDR file's own photo, if it has one, is its input.
    data.test_dir = ""  # "" evaluates on the validation split.
    data.photo_dir = ""  # Ordinary photos to make further scenes from.
    data.photo_share = 0.2
    data.screenshot_share = 0.0  # Of examples, with "cameras" inputs.
    data.overlays = 0  # How many pages, captions and skies are drawn for "gain", of each.
    data.pool_examples = 0  # For "lighting": how many panoramas are photographed for each pool.
    data.generator = "shapes"  # Or "collages", which are far more varied.
    data.generated_scenes = 64
    data.validation_fraction = 0.1
    data.inputs = "tone_mappers"  # Or "cameras", or "phones", which includes those.
    data.crop = 64  # The side that views are resized to.
    data.smallest_crop = 384
    data.perspective = False  # Treats 2:1 images as panoramas, and mirrors views.
    data.longest_side = 1024  # Larger images are shrunk to this when read.
    data.pool_images = 256  # Held in memory at once, at 6 bytes a pixel.
    data.steps_per_pool = 2000

    config.report.validation_views = 16
    config.report.validation_size = 128

    config.eval = evaluation = ConfigDict()
    evaluation.shipped = "itmo"  # What --mode=eval scores when nothing has been trained.
    # Anything that gunet_jax.load takes, comma-separated. Plain linearisation is always added.
    evaluation.rivals = "lan,aky,mas,bnt,kov,huo,rem"
    evaluation.longest_side = 768
    evaluation.table_2 = True  # False leaves only the release protocol, which is far quicker.
    evaluation.ppd = 30.0

    config.benchmark = benchmark = ConfigDict()  # See docs/performance.md.
    benchmark.parts = "inference,batches,train,figure,peers,filters"  # Also commands and video.
    benchmark.sizes = "256x256,1280x720,1920x1080,3840x2160,7680x4320"
    benchmark.batch_sizes = "1,4,16"  # For the part "batches", at `batch_image_size`.
    benchmark.batch_image_size = "256x256"
    benchmark.precisions = "float32,bfloat16"
    benchmark.peer_size = "1920x1080"
    benchmark.seconds = 2.0  # Of warm calls for each row; at least three calls are timed.
    return config


def _smoke(config: ConfigDict) -> None:
    config.steps = 10
    config.model.unet.update(features=(8,), bottleneck=1)
    config.data.update(generated_scenes=4, crop=32)
    if config.model.name == "gain":
        config.model.cells, config.data.overlays = 16, 4
    config.data.pool_examples = min(config.data.pool_examples, 4)
    config.report.update(log_every=5, validation_views=2, validation_size=32)
    config.eval.longest_side = 192
    config.benchmark.update(parts="inference,train", sizes="256x256", seconds=0.1)
    config.benchmark.update(precisions="float32", peer_size="256x256")


def _paper(config: ConfigDict) -> None:
    config.update(steps=720_000, batch_size=32)
    config.optimizer.learning_rate = 3e-4
    config.data.crop = 256
    config.eval.shipped = "itmo-paper"
    config.report.update(log_every=100, validate_every=5000, validation_size=256)


def _with_cameras(config: ConfigDict) -> None:
    """The loss, optimiser and inputs of every variant that is not the paper's."""
    config.loss = "pu21"
    config.optimizer.update(
        name="muon",
        learning_rate=5e-3,
        warmup_steps=100,
        weight_decay=0.02,
        clip_norm=1.0,
        average_decay=0.998,
    )
    config.data.update(inputs="cameras", perspective=True, smallest_crop=192, pool_images=512)
    config.report.update(validate_every=2000, validation_views=96, validation_size=192)


def _paper_release(config: ConfigDict) -> None:
    _with_cameras(config)
    config.update(steps=6600, batch_size=24)
    config.optimizer.decay_end = config.steps
    config.model.output, config.model.unet.start = "curve", "zero"
    config.data.update(crop=48, validation_fraction=0.08)
    config.eval.shipped = "itmo-paper"


def _default(config: ConfigDict) -> None:
    _paper_release(config)
    config.update(steps=1200, batch_size=16)
    config.optimizer.update(decay_end=config.steps, warmup_steps=30, average_decay=0.99)
    config.data.update(generator="collages", generated_scenes=400, smallest_crop=32)
    config.report.update(validate_every=400, validation_views=16, validation_size=96)
    config.eval.shipped = "itmo"


def _recipe(config: ConfigDict) -> None:
    _with_cameras(config)
    config.update(steps=12_000, batch_size=16)
    config.optimizer.update(decay_end=config.steps, learning_rate=4e-3)
    config.model.name = "recipe"
    config.model.unet.update(
        features=(16, 32, 48),
        bottleneck=2,
        radius=1,
        eps=0.3,
        guide_limit=2.0,
        add_skip=True,
        context=True,
        batch_norm=False,
        padding="zeros",
    )
    config.data.update(crop=96, screenshot_share=0.03)


def _release(config: ConfigDict) -> None:
    _recipe(config)
    config.update(steps=16_000, batch_size=12)
    config.optimizer.update(decay_end=config.steps, learning_rate=2.5e-3)
    config.model.update(name="gain", cells=64)
    config.model.unet.features = (16, 32, 48, 64)
    config.model.pipeline.update(cell=4, grain=0.01, screen=(1.5, 4.0, 0.7))
    config.data.update(inputs="phones", crop=128, screenshot_share=0.0, overlays=1500)
    config.data.update(validation_fraction=0.08, pool_images=640)
    config.report.update(validate_every=10_000, validation_views=40, validation_size=256)


def _finetune(config: ConfigDict) -> None:
    """The rate that trains from scratch would first undo what the model knows."""
    _release(config)
    config.update(steps=600, init_from="itmo")
    config.optimizer.update(
        learning_rate=2e-4, warmup_steps=30, decay_end=config.steps, weight_decay=0.0
    )
    config.data.overlays = 300
    config.report.validate_every = 200


def _lighting(config: ConfigDict) -> None:
    _recipe(config)
    config.update(steps=5000, batch_size=16)
    config.optimizer.update(decay_end=config.steps, weight_decay=0.1, average_decay=0.998)
    config.model.name = "lighting"
    config.model.unet.update(features=(16, 24, 32), bottleneck=1)
    config.data.update(pool_examples=1500, steps_per_pool=1250, validation_fraction=0.16)
    config.report.update(validate_every=1250, validation_views=192)
    config.eval.rivals = ""


_VARIANTS = {
    "default": _default,
    "paper-small": lambda config: None,
    "finetune": _finetune,
    "lighting": _lighting,
    "smoke": _smoke,
    "paper": _paper,
    "release": _release,
    "paper-release": _paper_release,
    "recipe": _recipe,
}


def get_config(variant: str = "") -> ConfigDict:
    return with_variant(_paper_small(), variant or "default", _VARIANTS)
