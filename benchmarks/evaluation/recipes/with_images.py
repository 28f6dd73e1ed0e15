"""LLaVA's processor, which puts a placeholder for each patch of an image."""

import os
from typing import Iterator

import numpy as np
import transformers
from PIL import Image

from benchmarks.evaluation.recipes.recipe import Job, Recipe, rows_of, serve


def recipes(job: Job) -> Iterator[Recipe]:
    for name, hub_name in (("gpt2", "openai-community/gpt2"), ("smollm2", "HuggingFaceTB/SmolLM2-135M-Instruct")):
        tokenizer = transformers.AutoTokenizer.from_pretrained(hub_name)
        tokenizer.add_special_tokens({"pad_token": "<pad>", "extra_special_tokens": ["<image>"]})
        image, folder = tokenizer.convert_tokens_to_ids("<image>"), os.path.join(job["folder"], f"llava-{name}")
        vision = transformers.CLIPVisionConfig(image_size=56, patch_size=14)
        text = transformers.LlamaConfig(vocab_size=len(tokenizer))
        config = transformers.LlavaConfig(vision_config=vision, text_config=text, image_token_index=image)
        config.architectures = ["LlavaForConditionalGeneration"]  # As a saved model has it.
        config.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        images = transformers.CLIPImageProcessorPil(size={"shortest_edge": 56}, crop_size=56)
        processor = transformers.LlavaProcessor(images, tokenizer, 14, "default", num_additional_image_tokens=1)
        batches = []
        for start in range(0, 96, 8):
            answers = job["texts"][start : start + 8]
            texts = [f"USER: <image>\nWhat does it say? ASSISTANT: {answer}{tokenizer.eos_token}" for answer in answers]
            batch = processor([Image.new("RGB", (80, 60))] * 8, texts, padding=True, return_tensors="np")
            ids = batch["input_ids"]
            labels = np.where(np.isin(ids, [image, tokenizer.pad_token_id]), -100, ids)
            batches.append(rows_of({"input_ids": ids, "attention_mask": batch["attention_mask"], "labels": labels}))
        special = {"eos": tokenizer.eos_token_id, "pad": tokenizer.pad_token_id, "image": image}
        settings = {"checkpoint": folder}
        yield Recipe("LLaVA", name, batches, special, settings, is_collated=True, labels="labels")


if __name__ == "__main__":
    serve(recipes)
