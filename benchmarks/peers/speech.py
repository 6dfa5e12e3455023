"""Has Piper and Kokoro, as published and with their own noise, say a sentence in Fovea, and Whisper write it down.

It fails unless Whisper has every word. KOKORO_VOICE is as for published_models.py."""

import re
import sys

import fovea
from huggingface_hub import hf_hub_download
from published_models import AMERICAN, BRITISH, KOKORO, PIPER, PIPER_VOICE, kokoro_inputs, piper_inputs
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

SENTENCE = "the quick brown fox jumps over the lazy dog and runs away"
WHISPER, WHISPER_RATE = "openai/whisper-small", 16000
VOICES = {
    "Piper": (PIPER, PIPER_VOICE, piper_inputs, BRITISH, 22050),
    "Kokoro": (KOKORO, "onnx/model.onnx", kokoro_inputs, AMERICAN, 24000),
}


def main() -> int:
    processor = WhisperProcessor.from_pretrained(WHISPER)
    whisper = WhisperForConditionalGeneration.from_pretrained(WHISPER, use_kernels=False)
    failed = False
    for name, (repository, file, inputs_for, phonemes, rate) in VOICES.items():
        (sound,) = fovea.load(hf_hub_download(repository, file)).compile().run(inputs_for(phonemes)).values()
        mels = processor(
            resample_poly(sound.ravel(), WHISPER_RATE, rate), sampling_rate=WHISPER_RATE, return_tensors="pt"
        )
        (heard,) = processor.batch_decode(whisper.generate(**mels, language="en"), skip_special_tokens=True)
        print(f"{name}, {sound.size / rate:.1f} s:{heard}")
        failed |= re.findall("[a-z]+", heard.lower()) != SENTENCE.split()
    return failed


if __name__ == "__main__":
    sys.exit(main())
