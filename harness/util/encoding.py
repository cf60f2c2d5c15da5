"""A text file's bytes as text, in a form that gives the very same bytes back."""

import codecs
from dataclasses import dataclass

from harness.core.errors import ToolError

BOMS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# Stateless supersets of ASCII, so that a wrong guess still leaves code readable and editable.
LEGACY = ["cp1252", "gb18030", "cp932", "euc_jp", "cp949", "big5", "cp1251"]


@dataclass(frozen=True)
class Text:
    text: str = ""
    encoding: str = "utf-8"
    bom: bytes = b""
    strays: int = 0  # bytes that are not valid in UTF-8 text; each stands in `text` as a lone surrogate

    def encode(self, text: str) -> bytes:
        try:
            return self.bom + text.encode(
                self.encoding, "surrogateescape" if self.strays else "strict"
            )
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file's encoding, {self.encoding}, cannot hold {text[error.start]!r}. Use an escape or "
                "another character, or convert the file with iconv first."
            ) from None


def _exact(data: bytes, encoding: str) -> str | None:
    try:
        text = data.decode(encoding)
        return text if encoding == "utf-8" or text.encode(encoding) == data else None
    except UnicodeError:
        return None


def decode(data: bytes) -> Text | None:
    """None if the data is binary."""
    bom = next((bom for bom in BOMS if data.startswith(bom)), b"")
    encoding, body = BOMS.get(bom, "utf-8"), data[len(bom) :]
    if encoding == "utf-8" and b"\0" in body[:8192]:
        return None
    if (text := _exact(body, encoding)) is not None:
        return Text(text, encoding, bom)
    if encoding != "utf-8":
        return None
    # Other encodings form valid UTF-8 only by chance, so text that mostly does is UTF-8 with some damage.
    text, valid = body.decode(errors="surrogateescape"), body.decode(errors="ignore")
    strays = len(text) - len(valid)
    if bom or len(valid) - len(valid.encode("ascii", "ignore")) > 2 * strays:
        return Text(text, encoding, bom, strays)
    from charset_normalizer import from_bytes

    guess = from_bytes(body, cp_isolation=LEGACY).best()
    if guess and (text := _exact(body, guess.encoding)) is not None:
        return Text(text, guess.encoding)
    return Text(
        body.decode("latin-1"), "latin-1"
    )  # the one reading that keeps any bytes
