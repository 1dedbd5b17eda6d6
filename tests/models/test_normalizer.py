import unicodedata

import pytest
from hypothesis import given, settings, strategies as st

from shared.build.look_alikes import look_alikes
from shared.errors import ConfigError
from shared.models.normalizer import LOOK_ALIKES_FILE, Normalizer
from shared.models.tokenizer import Tokenizer
from tests.support.checkpoints import make_tokenizer
from tests.support.strategies import awkward_text

NORMALIZER = Normalizer(look_alikes())


def normalized(text):
    return NORMALIZER.normalize(text, "😡".__eq__).text


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def tokenizers(request, tmp_path_factory):
    """Ours, and transformers' own."""
    folder, theirs = tmp_path_factory.mktemp("tokenizer"), make_tokenizer(request.param)
    theirs.save_pretrained(folder)
    ours = Tokenizer(folder / "tokenizer.json", 512)
    ours.normalizer = NORMALIZER
    return ours, theirs


@pytest.mark.parametrize("text", ["ｙｏｕ　ａｒｅ！", "𝐲𝐨𝐮 𝓪𝓻𝓮 𝔳𝔦𝔩𝔢", "ⓨⓞⓤ", "ﬁlthy ﬂop", "a\xa0b\u2003c", "ʸᵒᵘ"])
def test_compatibility_forms_are_as_in_nfkc(text):
    assert normalized(text) == unicodedata.normalize("NFKC", text) != text


@pytest.mark.parametrize(
    ("disguised", "plain"),
    [
        ("dis\u200bgus\xadt\u200di\u200cn\u2060g\ufeff\ufe0f\U000e0041\x08\u202e", "disgusting"),
        ("you\u3164are\u2800vile", "you are vile"),
        ("уоu аrе а ріg", "you are a pig"),
        ("ІDIОΤ", "IDIOT"),
        ("ｙо\u200bｕ", "you"),
        ("you аѕѕ", "you ass"),
        ("уоu аrе аn аѕѕ привет", "you are an ass привет"),
        ("ᴅɪsɢᴜsᴛɪɴɢ", "disgusting"),
        ("disgusting🤮", "disgusting 🤮"),
        ("★vile\u200b★ 10👍🏽x", "★ vile ★ 10 👍🏽 x"),
        ("I❤️you™", "I ❤️ you ™"),
        ("😡vile😡 you😡are 😡 .", "vile you are 😡 ."),
        ("€vile≠", "€ vile ≠"),
        ("ужас🤮", "ужас 🤮"),
        ("傻\u200c瓜", "傻瓜"),
    ],
)
def test_a_disguise_is_undone(disguised, plain):
    assert normalized(disguised) == plain


@pytest.mark.parametrize(
    "text",
    [
        "А у нас с вами есть сахар, орех и оса. СССР — это её история.",
        "Он купил iPhone с AirPods и PDF-ку",
        "оса",
        "Ура, Google",
        "ναι ok",
        "10² and 1½ cups 1\ufe0f\u20e3",
        "ភាសា\u200bខ្មែរ",
        "Він і його сестра їдуть у Київ",
        "Ο κόσμος και ο ουρανός. ΤΟ ΝΕΟ ΚΑΙ ΤΟ ΠΑΛΙΟ",
        "an α particle, and ρ of the gas",
        "می\u200cخواهم کتاب\u200cها را با او بخوانم",
        "शर्\u200dत क्\u200cष",
        "crème brûlée, cafe\u0301, Straße, Đà Nẵng, ılık İzmir, Eʋe",
        "น้ำดำ ㅋㅋㅋ ﾊﾞｶ 你好，世界！",
        "it's €5 at 5°C… don´t ± 2",
        "👩\u200d🚀 ❤️\u200d🔥 👍🏽 🇫🇷 🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f ﷺ",
    ],
)
def test_honest_text_is_left_as_it_is(text):
    assert normalized(text) == text


def test_tokens_are_the_clean_texts_and_point_into_the_disguise(tokenizers):
    ours, theirs = tokenizers
    text = "ｔｈｅ 𝐬\u200b𝐨𝐮𝐩🤮wаs ﬁlm"
    (pieces,) = ours.split([text], "tea: ")
    is_unknown = theirs.unk_token_id in theirs("🤮").input_ids
    clean = "tea: the soup was film" if is_unknown else "tea: the soup 🤮 was film"
    assert pieces.ids == theirs(clean, add_special_tokens=False).input_ids
    slices = [("tea: " + text)[start:end].strip() for start, end in pieces.offsets]
    assert {"ｔｈｅ", "𝐬\u200b𝐨𝐮𝐩", "wаs", "ﬁlm"} <= set(slices)
    assert ours.assemble(pieces).unknown == [(0, 14, 15)] * is_unknown
    assert not ours.assemble(pieces[:2]).unknown


def test_a_prompt_has_no_say_in_what_is_disguised(tokenizers):
    ours, theirs = tokenizers
    assert ours.split(["оса"], "the tea: ")[0].ids == theirs("the tea: оса", add_special_tokens=False).input_ids


@settings(derandomize=True, max_examples=150, deadline=None)
@given(parts=st.lists(awkward_text | st.sampled_from(["ﬃ", "а", "🤮", "\u200d", "Ａ", "€", "\u3164"]), max_size=5))
def test_offsets_stay_in_order_and_within_any_text(tokenizers, parts):
    text = "".join(parts)
    offsets = tokenizers[0].split([text])[0].offsets
    assert all(0 <= start <= end <= len(text) for start, end in offsets)
    assert [start for start, _ in offsets] == sorted(start for start, _ in offsets)


def test_a_newer_table_is_refused(tmp_path):
    (tmp_path / LOOK_ALIKES_FILE).write_text('{"format": 2}')
    with pytest.raises(ConfigError, match="upgrade"):
        Normalizer.load(tmp_path)
