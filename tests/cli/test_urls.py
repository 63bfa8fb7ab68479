"""Nothing here connects to anything."""

import pickle
from pathlib import Path

import pytest

import deciban
from deciban.urls import parsed


@pytest.mark.parametrize(
    ("given", "whole"),
    [
        ("postgresql://me:p@s/s?#@db:5432/shop", "postgresql://me:p%40s%2Fs%3F%23@db:5432/shop"),
        ("postgres://me@srv:a%40b@db/shop?x=a@b", "postgres://me%40srv:a%40b@db/shop?x=a%40b"),
        ("postgres://me@db:1/shop?password=a@b&c", "postgres://me@db:1/shop?password=a%40b%26c"),
        ("postgresql://me:12/3@[::1]:5/shop", "postgresql://me:12%2F3@[::1]:5/shop"),
        ("postgresql://a:1,b:2/shop", "postgresql://a:1,b:2/shop"),
        ("POSTGRESQL+psycopg:///shop?host=/tmp", "postgresql:///shop?host=%2Ftmp"),
        ("s3://key:a/b+c@bucket/x?.csv?region=r", "s3://key:a%2Fb%2Bc@bucket/x?.csv?region=r"),
        ("s3://bucket/at=10:00/a@b.csv", "s3://bucket/at=10:00/a@b.csv"),
        ("gs://anonymous@bucket/x.csv", "gs://anonymous@bucket/x.csv"),
    ],
)
def test_only_the_driver_gets_the_whole_url(given, whole):
    url = pickle.loads(pickle.dumps(parsed(given)))
    assert url.whole() == whole
    assert url == f"{url}" == f"{url.scheme}://{url.place}" and url.place in whole
    assert "%" not in repr(url)


@pytest.mark.parametrize(
    "url",
    [
        "postgersql://me:hunter2@db/shop",
        "postgersql://me:hunter2 @/?hunter2@db/shop",
        f"mysql://me:{'hunter2' * 200}@db/shop",
        "jdbc:postgresql://db/shop?user=me&password=hunter2",
        "postgresql:/me:hunter2@db/shop",
        "postgresql//me:hunter2@db/shop",
        "postgresql:me:hunter2@db/shop",
        "postgresql://me:hunter2/shop",
        "me:hunter2@db/shop",
        "host=db user=me password=hunter2",
        "host=db password='a hunter2' user=me",
        "s4://key:hunter2@bucket/x.csv",
        "https://files/x.csv?X-Amz-Signature=hunter2",
    ],
    ids=lambda url: url[:40],
)
def test_a_mistyped_url_is_not_repeated(url, refused, folder):
    before = set(folder.iterdir())
    lines = ["train -o x.model", "train tickets.csv -o", "predict tennis.model - -o", "show"]
    lines += ["evaluate tickets.csv --report", "merge tennis.model -o", "learn", "teach"]
    told = [refused(line, url) for line in lines]
    told.append(refused("train -o x.model --class", f"a={url}"))
    for call in (deciban.scan, deciban.load, deciban.load("tennis.model").save):
        for given in [url, Path(url)] if "@" in url and "://" in url else [url]:
            with pytest.raises(deciban.DecibanError) as caught:
                call(given)
            told += [caught.value, caught.value.__context__]
    assert "hunter2" not in str(told) and set(folder.iterdir()) == before


def test_a_file_may_look_like_one(folder):
    if "\\" not in str(folder):
        assert len(deciban.read(Path("play-tennis.csv").rename("me:at@home.csv"))) == 14
