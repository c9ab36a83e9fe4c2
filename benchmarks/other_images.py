"""Images that are no ultrasound, and ultrasound as another scanner might have saved it."""

import cv2
import numpy as np

SHAPE = (480, 640)


def blanks(shape: tuple[int, int] = SHAPE) -> list[np.ndarray]:
    ramp = np.linspace(0, 255, shape[0])[:, None] * np.ones(shape)
    no_signal = cv2.putText(np.zeros(shape, np.uint8), "NO SIGNAL", (10, 30), 0, 0.8, 255, 2)
    return [
        *(_levels(np.full(shape, level)) for level in (0, 20, 128, 255)),
        _levels(ramp),
        no_signal,
    ]


def noises(rng: np.random.Generator, shape: tuple[int, int] = SHAPE) -> list[np.ndarray]:
    """Draw white noise of several distributions, smooth noise, and 1/f noise."""
    white = [rng.uniform(0, 255, shape), rng.uniform(0, 255, (*shape, 3)), rng.rayleigh(50, shape)]
    white += [rng.normal(128, 40, shape), rng.normal(10, 3, shape), 255 * (rng.random(shape) < 0.1)]
    fields = [cv2.GaussianBlur(rng.normal(size=shape), (0, 0), blur) for blur in (1, 2, 4, 10)]
    frequency = np.hypot(*np.meshgrid(*map(np.fft.fftfreq, shape[::-1]))).clip(1 / max(shape))
    fields.append(np.fft.ifft2(np.fft.fft2(rng.normal(size=shape)) / frequency).real)
    return [*map(_levels, white + [90 + 40 * field / field.std() for field in fields])]


def screenshots(rng: np.random.Generator, shape: tuple[int, int] = SHAPE) -> list[np.ndarray]:
    """Draw a document, a spreadsheet and a desktop of windows, each in light and dark themes."""
    height, width = shape

    def text(paper: int, ink: int) -> np.ndarray:
        page, scale = np.full(shape, paper, np.uint8), rng.uniform(0.35, 0.6)
        for line in range(15, height, int(36 * scale)):
            words = "".join(rng.choice([*"abcdeefghilmnoprstuE01    "], rng.integers(20, 130)))
            cv2.putText(page, words, (5, line), 0, scale, ink, 1, cv2.LINE_AA)
        return page

    drawn = []
    for paper, ink in ((255, 0), (0, 220), (40, 190)):
        sheet, desktop = text(paper, ink), np.full(shape, (paper + ink) // 3, np.uint8)
        sheet[::20], sheet[:, ::90] = 128, 128
        for top, left in rng.integers((height // 2, width // 2), size=(3, 2)):
            window = np.s_[top : top + height // 2, left : left + width // 2]
            desktop[window] = text(paper, ink)[window]
            desktop[window][:20] = 100
        drawn += [text(paper, ink), sheet, desktop]
    return drawn


def as_other_scanners(frame: np.ndarray) -> list[np.ndarray]:
    """Change a grey frame's size, compression, gain and sharpness, and write on and around it."""
    height, width = frame.shape
    marked = cv2.putText(frame.copy(), "RT BREAST 10 O'CLOCK", (20, height - 30), 0, 0.9, 255, 2)
    cv2.rectangle(marked, (width // 4, height // 5), (3 * width // 4, 2 * height // 3), 255, 2)
    on_screen = np.pad(frame, ((90, 60), (120, 160)))
    on_screen[:50] = 70
    return [
        cv2.resize(frame, (256, 256), interpolation=cv2.INTER_AREA),
        cv2.imdecode(cv2.imencode(".jpg", frame, (cv2.IMWRITE_JPEG_QUALITY, 40))[1], 0),
        *(_levels(255 * (frame / 255) ** gamma) for gamma in (0.6, 1.8)),
        cv2.medianBlur(frame, 5),
        cv2.addWeighted(frame, 2.5, cv2.GaussianBlur(frame, (0, 0), 2), -1.5, 0),
        marked,
        cv2.putText(on_screen, "HOSPITAL  MI 0.9", (10, 30), 0, 0.7, 255, 2),
    ]


def _levels(values: np.ndarray) -> np.ndarray:
    return values.clip(0, 255).astype(np.uint8)
