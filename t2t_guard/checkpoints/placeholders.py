"""The ids that hold the place of an image, a video or a sound in the text, and how many of them an image takes."""

from typing import Dict, Optional

from t2t_guard.checkpoints.config import Config, model_type, part_of, positive, size
from t2t_guard.rules import IGNORE_INDEX

_NO_ID = (-1, IGNORE_INDEX)  # Other negative ids are real: the original LLaVA's is -200.
_CLASS_TOKENS = {"clip_vision_model": 1, "siglip_vision_model": 0}  # That a vision tower gives besides its patches.
# They swap a placeholder for another id before the lookup. LLaVA and most others look it up, so it needs a row.
SWAP_PLACEHOLDERS = {
    *("gemma3", "gemma3n", "gemma4", "gemma4_unified", "embedding_gemma2", "paligemma", "kimi_k25"),
    *("granite_speech", "granite_speech_plus", "muse_glimmer", "muse_spark", "nemotron3_5_transcribe"),
}


def placeholder_ids(config: Config) -> Dict[str, int]:
    keys = ((medium, f"{medium}_token_{end}") for medium in ("image", "video", "audio") for end in ("index", "id"))
    return {medium: config[key] for medium, key in keys if type(config.get(key)) is int and config[key] not in _NO_ID}


def patches_per_token(config: Config) -> Optional[int]:
    """Qwen2-VL and its kin merge a square of patches into one token."""
    return size(part_of(config, "vision_config"), "spatial_merge_size") ** 2 or None


def tokens_per_image(config: Config) -> Optional[int]:
    """Only where every image takes as many. LLaVA's image_seq_length is not trusted: the model never reads it."""
    kind, vision = model_type(config), part_of(config, "vision_config")
    if kind == "gemma3":
        return size(config, "mm_tokens_per_image") or None
    has_grid = positive(vision, "image_size") and positive(vision, "patch_size") and model_type(vision) in _CLASS_TOKENS
    if kind not in ("llava", "paligemma") or not has_grid:
        return None
    drops_first = kind == "llava" and config.get("vision_feature_select_strategy") != "full"
    return (vision["image_size"] // vision["patch_size"]) ** 2 + _CLASS_TOKENS[model_type(vision)] - drops_first
