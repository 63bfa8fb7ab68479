"""Tables as surveys, trackers and R lay them out, in training, `learn` and scoring."""

import csv
import io
import warnings
from pathlib import Path

import pytest
import xlsxwriter
from numpy.testing import assert_allclose

import deciban
from deciban import DecibanError

pytestmark = pytest.mark.filterwarnings("ignore::deciban.DecibanWarning")


def saved(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return name


@pytest.fixture(params=["csv", "tsv", "xlsx"])
def table(request):
    """Saves text with commas in each format that people type."""

    def save(text, stem="t"):
        name, rows = f"{stem}.{request.param}", list(csv.reader(io.StringIO(text)))
        if request.param == "xlsx":
            with xlsxwriter.Workbook(name, {"strings_to_numbers": True}) as book:
                sheet = book.add_worksheet()
                for number, row in enumerate(rows):
                    sheet.write_row(number, 0, row)
            return name
        with Path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter="," if request.param == "csv" else "\t").writerows(rows)
        return name

    return save


def cells(path, **options):
    return deciban.read(path, **options).to_pydict()


IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{n}"",""timeZone"":""Z""}}"' for n in range(4))
ANSWERS = "R_1,34,red,Yes\nR_2,51,blue,No\nR_3,28,red,Yes\nR_4,45,blue,No\nR_5,33,blue,Yes\n"
QUESTIONS = 'Response ID,How old are you?,"Pick one,\nplease",Would you come again?\n'
TICKS = "1,Cat,,34,Yes\n2,,Dog,51,No\n3,Cat,Dog,28,Yes\n4,,,45,No\n"
SURVEYS = {
    "one column a question": (
        "ID,Age,Colour,Again?\n,Open-Ended Response,Response,Response\n",
        "ID,Age,Colour,Again?\n",
        ANSWERS,
    ),
    "in French": (
        "ID,Âge,Couleur,Encore\n,Réponse ouverte,Réponse,Réponse\n",
        "ID,Âge,Couleur,Encore\n",
        ANSWERS,
    ),
    "only questions": (
        "Colour,Again\nResponse,Response\n",
        "Colour,Again\n",
        "red,Yes\nblue,No\nred,No\n",
    ),
    "boxes to tick": (
        "ID,Pets,,Age,Again?\n,Cat,Dog,Open-Ended Response,Response\n",
        "ID,Pets - Cat,Pets - Dog,Age,Again?\n",
        TICKS,
    ),
    "parts alone": (
        "ID,Pets,,Age,Again?\n,Cat,Dog,,\n",
        "ID,Pets - Cat,Pets - Dog,Age,Again?\n",
        TICKS,
    ),
    "a grid that leaves the first row bare": (
        "ID,Rate,,,,,Again\n,Food,Wine,Beds,Staff,Price,Response\n",
        "ID,Rate - Food,Rate - Wine,Rate - Beds,Rate - Staff,Rate - Price,Again\n",
        "11,1,2,3,4,5,Yes\n25,5,4,2,2,1,No\n37,2,2,3,5,5,Yes\n",
    ),
    "other": (
        "ID,Age,Colour,,Again\n,Response,Response,Other (please specify),Response\n",
        "ID,Age,Colour,Colour - Other (please specify),Again\n",
        "11,34,red,,Yes\n25,51,,teal,No\n37,28,red,,Yes\n",
    ),
    "Qualtrics": (
        f"ResponseId,Q1,Q2,Q3\n{QUESTIONS}{IMPORT_IDS}\n",
        "ResponseId,Q1,Q2,Q3\n",
        ANSWERS,
    ),
    "its workbooks": (f"ResponseId,Q1,Q2,Q3\n{QUESTIONS}", "ResponseId,Q1,Q2,Q3\n", ANSWERS),
    "its oldest": (f"V1,Q1,Q2,Q3\n{QUESTIONS}", "V1,Q1,Q2,Q3\n", ANSWERS),
    "its older": (
        f"V1,Q1,Q2,Q3\n{QUESTIONS}" + ",".join(["{'ImportId': 'QID1'}"] * 4) + "\n",
        "V1,Q1,Q2,Q3\n",
        ANSWERS,
    ),
    "questions above words alone": (
        "Q1,Q2\nWhich colour?,Would you come again?\n",
        "Q1,Q2\n",
        "red,Yes\nblue,No\nred,No\n",
    ),
}


@pytest.mark.parametrize("survey", SURVEYS)
def test_a_survey_is_read_as_its_plain_table(table, survey):
    head, names, rows = SURVEYS[survey]
    export, plain = table(head + rows), table(names + rows, "plain")
    assert cells(export) == cells(plain)
    model, wanted = (deciban.train(path, plain=True) for path in (export, plain))
    assert model.classes == ["No", "Yes"]
    assert_allclose(model.predict_proba(export), wanted.predict_proba(plain))
    first = table(head + rows.partition("\n")[0], "first")
    assert_allclose(model.predict_proba(first), wanted.predict_proba(plain)[:1])
    model.learn(export)
    wanted.learn(plain)
    assert_allclose(model.predict_proba(plain), wanted.predict_proba(plain))


def test_joined_exports_lose_their_questions_too():
    head, names, rows = SURVEYS["Qualtrics"]
    assert cells(saved("a.csv", (head + rows) * 2)) == cells(saved("b.csv", names + rows * 2))


@pytest.mark.parametrize(
    "text",
    [
        "id,kind,y\n,Response,a\n2,Request,b\n3,Response,a\n",
        "id,colour,y\n,green,maybe\n2,red,b\n3,blue,a\n",
        "id,colour,y\n,unknown,unknown\n2,red,b\n3,blue,a\n",
        "text,spam\nAre you there?,spam\nhi,ham\nsee you,ham\n",
        "question,reply,y\nWhere is it?,Did you look?,a\nWhy?,Why not?,b\nhelp,no,a\n",
        "id,note,,y\n,late,x,a\n2,soon,z,b\n3,late,x,a\n",
    ],
)
def test_a_first_row_that_may_be_data_stays(table, text):
    path = table(text)
    assert deciban.read(path).num_rows == 3
    assert len(deciban.train(path, plain=True).predict(path)) == 3


def test_a_name_merged_over_both_rows_and_no_warning():
    with xlsxwriter.Workbook("t.xlsx") as book:
        sheet = book.add_worksheet()
        for place, name in (
            ("A1:A2", "town"),
            ("B1:C1", "score"),
            ("D1:D2", "y"),
            ("A3:A4", "Oslo"),
        ):
            sheet.merge_range(place, name)
        sheet.write_row("B2", ["art", "maths"])
        sheet.write_row("B3", [1, 2, "a"])
        sheet.write_row("B4", [3, 4, "b"])
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        found = cells("t.xlsx"), cells("t.xlsx", sheet="*"), cells("t.xlsx", sheet=1)
    wanted = {"town": ["Oslo"] * 2, "score - art": [1, 3], "score - maths": [2, 4], "y": ["a", "b"]}
    assert found == (wanted,) * 3
    assert {each.category for each in caught} == {deciban.DecibanWarning}


ISSUES = "Size,Labels,Labels,Type\nS,front-end,urgent,Bug\nL,docs,,Task\nS,,,Task\nL,urgent,,Bug\n"
ISSUE_ROWS = [
    {"Size": "S", "Labels": ["front-end", "urgent"], "Type": "Bug"},
    {"Size": "L", "Labels": ["docs"], "Type": "Task"},
    {"Size": "S", "Labels": [], "Type": "Task"},
    {"Size": "L", "Labels": ["urgent"], "Type": "Bug"},
]


def test_repeated_names_are_one_list_however_many_there_are(table):
    assert deciban.read(table(ISSUES)).to_pylist() == ISSUE_ROWS
    model, wanted = deciban.train(table(ISSUES), plain=True), deciban.train(ISSUE_ROWS, plain=True)
    answer = wanted.predict_proba([{"Size": "S", "Labels": ["front-end"]}])
    for new in ("Size,Labels\nS,front-end\n", "Size,Labels,Labels,Labels\nS,,,front-end\n"):
        assert_allclose(model.predict_proba(table(new)), answer)
    model.learn(table("Size,Labels,Type\nS,front-end,Task\n"))
    wanted.learn([{"Size": "S", "Labels": ["front-end"], "Type": "Task"}])
    assert_allclose(model.predict_proba(table(ISSUES)), wanted.predict_proba(ISSUE_ROWS))


def test_a_model_of_single_values_takes_the_one_that_it_knows(table):
    model = deciban.train(table("Labels,Type\nurgent,Bug\ndocs,Task\nurgent,Bug\n"), plain=True)
    new = table("Labels,Labels\nnew,urgent\n,docs\n")
    assert_allclose(model.predict_proba(new), model.predict_proba({"Labels": ["urgent", "docs"]}))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("x,x,c,y\n1.5,2,u,a\n3,4.5,v,b\n", ["x.#1", "x.#2", "c", "y"]),
        ("x,c,x,y\np,u,q,a\nr,v,s,b\n", ["x.#1", "c", "x.#2", "y"]),
        ("x,x,c,y\np,q,u,a\nr,s,v,b\n", ["x", "c", "y"]),
    ],
)
def test_one_name_stands_for_all_its_repeats(table, text, names):
    path = table(text)
    assert deciban.scan(path).names() == names
    model = deciban.train(path, ignore=["x"], plain=True)
    wanted = deciban.train({"c": ["u", "v"], "y": ["a", "b"]}, plain=True)
    assert_allclose(model.predict_proba(path), wanted.predict_proba({"c": ["u", "v"]}))


def test_repeats_can_be_kept(cli):
    cli("train --plain -o m.model", saved("t.csv", ISSUES))
    assert '["front-end","urgent"]' in cli("predict m.model t.csv --keep Labels -o o.jsonl").out + (
        Path("o.jsonl").read_text().replace(" ", "")
    )


FRAME = {"size": [3, 9, None, 8], "note": ["a b", 'say "hi" now', "c", None], "y": list("slsl")}
BY_R = '"size" "note" "y"\n"{}" 3 "a b" "s"\n'
BY_R += '"{}" 9 "say \\"hi\\" now" "l"\n"{}" NA "c" "s"\n"{}" 8 NA "l"\n'


@pytest.mark.parametrize("name", ["t.txt", "t.csv", "t.dat"])
@pytest.mark.parametrize("mark", [" ", "\t", ",", ";"])
@pytest.mark.parametrize("names", [(1, 2, 3, 4), (17, 240, 5, 391), ("Mazda RX4", "Fiat", 3, "VW")])
def test_the_row_names_of_r_are_no_evidence(name, mark, names):
    text = BY_R.replace("a b", "a_b").replace('say \\"hi\\" now', "@").replace(" ", mark)
    path = saved(name, text.replace("_", " ").replace("@", 'say \\"hi\\" now').format(*names))
    found = cells(path)
    assert len(found.pop("column_1")) == 4 and found == FRAME
    model = deciban.train(path, plain=True)
    assert_allclose(
        model.predict_proba(path), deciban.train(FRAME, plain=True).predict_proba(FRAME)
    )


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("t.csv", '"","size","c","y"\n"70",3,"u","s"\n"2",9,"v","l"\n"45",4,"v","s"\n'),
        ("t.csv", ",size,c,y\nann,3,u,s\nbob,9,v,l\ncy,4,v,s\n"),
        ("t.csv", "size,c,y\n1,3,u,s\n2,9,v,l\n3,4,v,s\n"),
        ("t.tsv", "size\tc\ty\ng7\t3\tu\ts\ng2\t9\tv\tl\ng4\t4\tv\ts\n"),
        ("t.txt", '"size" "c" "y" \n"1" 3 "u" "s" \n"2" 9 "v" "l" \n"3" 4 "v" "s" \n'),
        ("t.txt", "size c y\n1 3 u s\n2 9 v l\n3 4 v s\n"),
        ("t.txt", '"size" "c" "y"\n3 "u" "s"\n9 "v" "l"\n4 "v" "s"\n'),
    ],
)
def test_other_ways_to_write_row_names(name, text):
    frame = {"size": [3, 9, 4], "c": list("uvv"), "y": list("sls")}
    model, wanted = (deciban.train(rows, plain=True) for rows in (saved(name, text), frame))
    assert_allclose(model.predict_proba(name), wanted.predict_proba(frame))
    for new in ('"size" "c"\n"1" 3 "u"\n', '"size"\n"1" 3\n'):
        row = {"size": [3], "c": ["u"]} if '"c"' in new else {"size": [3]}
        assert_allclose(model.predict_proba(saved("new.txt", new)), wanted.predict_proba(row))


@pytest.mark.parametrize(
    "text",
    [
        "name,age,y\nDoe, Jane,31,a\nRoe, Jim,45,b\n",
        "id,price,y\n1,12,05,a\n2,7,50,b\n",
        "price,y\n12,50,a\n7,25,b\n",
        "text,age\nhello,world,3\n",
    ],
)
def test_a_comma_without_quotes_makes_no_row_names(text):
    with pytest.raises(DecibanError, match=r"line 2 has . cells.*Quote"):
        cells(saved("t.csv", text))


def test_spaces_and_quotes_in_words_make_no_table_of_r():
    streets = "street address,y\n1 Main Street,a\n2 High Street,b\n"
    assert deciban.scan(saved("t.csv", streets)).names() == ["street address", "y"]
    for text in ('"Hello"\n"Bye" she said\n', "Shopping\n1 apple\n2 pears\n"):
        assert cells(saved("t.txt", text)) == {"text": text.splitlines()}


@pytest.mark.parametrize("mark", [",", "\t", ";"])
def test_short_rows(cli, refused, mark):
    full = "y,size,colour,note\na,3,,\nb,9,red,x\na,,,\nb,8,,\na,2,,\n".replace(",", mark)
    short = saved("t.csv", "".join(line.rstrip(mark) + "\n" for line in full.splitlines()))
    assert cells(short, short_rows=True) == cells(saved("full.csv", full))
    assert "--short-rows" in refused("train t.csv -t y -o m.model")
    cli("train t.csv -t y --short-rows --plain -o m.model")
    cli("learn m.model t.csv --short-rows")
    assert "--short-rows" in refused("predict m.model t.csv")
    assert cli("predict m.model t.csv --short-rows").out == cli("predict m.model full.csv").out


def test_short_rows_without_a_header_and_long_ones():
    model = deciban.train(saved("t.csv", "3,u,p,a\n9,v,q,b\n4,u,q,a\n"), plain=True)
    short = deciban.scan(saved("new.csv", "3\n9,v\n"), short_rows=True)
    assert_allclose(model.predict_proba(short), model.predict_proba(saved("f.csv", "3,,\n9,v,\n")))
    with pytest.raises(DecibanError, match="line 3 has 4 cells"):
        cells(saved("t.csv", "a,b,y\n1\n2,u,v,w\n3,u,v\n"), short_rows=True)


def test_a_padded_title_above_rows_without_a_header(table):
    rows = "3,u,a\n9,v,b\n4,u,a\n"
    model = deciban.train(plain := table(rows, "plain"), plain=True)
    assert_allclose(
        model.predict_proba(table("Sales in May,,\n" + rows)), model.predict_proba(plain)
    )


def rows_of(count, *columns):
    """Each column goes round its values at a pace of its own."""
    rows = (
        [values[number // (at + 1) % len(values)] for at, values in enumerate(columns)]
        for number in range(count)
    )
    return "".join(",".join(row) + "\n" for row in rows)


SKIES, WINDS, SPAM = ("sun", "rain"), ("calm", "windy"), ("spam", "ham")


@pytest.mark.parametrize(
    ("first", "rows", "is_header"),
    [
        ("outlook,windy,humid,play", rows_of(500, SKIES, WINDS, ("dry", "humid"), SPAM), True),
        ("merchant,country,spam", rows_of(500, [f"m{n}" for n in range(500)], SKIES, SPAM), True),
        ("color,size,spam", rows_of(15, SKIES, WINDS, SPAM), True),
        ("outlook,windy,play", rows_of(14, SKIES, WINDS, SPAM), True),
        ("gender,region,spam", rows_of(100, SKIES, WINDS, SPAM), True),
        ("sun,calm,maybe", rows_of(500, SKIES, WINDS, SPAM), False),
        ("red,big,yes", rows_of(500, SKIES, WINDS, ("yes", "no")), False),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_column_may_be_named_after_a_value(first, rows, is_header):
    names = deciban.scan(saved("t.csv", f"{first}\n{rows}")).names()
    assert (names == first.split(",")) == is_header


def test_the_target_settles_an_even_header(cli, refused):
    saved("t.csv", "outlook,spam\n" + rows_of(15, SKIES, SPAM))
    assert "--header" in refused("train t.csv -o m.model")
    cli("train t.csv -t spam -o m.model")


@pytest.mark.parametrize(
    "last", ["I totally loved this film", "Summer sale", "Total waste of time", "Overall great"]
)
def test_a_sentence_is_no_total(last):
    text = f"review,stars\nit was a dull film,2\nnot so bad I guess,3\n{last},5\n"
    assert deciban.read(saved("t.csv", text)).num_rows == 3


def test_a_known_value_or_one_small_sum_is_no_total():
    model = deciban.train(saved("t.csv", "shop,n,y\nTotal,1,a\nEsso,2,b\nTotal,4,a\nEsso,9,b\n"))
    assert len(model.predict(saved("t.csv", "shop,n\nEsso,2\nShell,3\nTotal,5\n"))) == 3
    text = "shop,n\n" + "Esso,1\n" * 5 + "Total,5\nShell,2\n"
    assert deciban.read(saved("t.csv", text)).num_rows == 7


@pytest.mark.parametrize(
    "rows",
    [
        "10,1,N 20,2,N 30,3,N_Total 40,4,S 50,5,S 90,9,S_Total 7,7,E",
        "30,3,N_Total 10,1,N 20,2,N 90,9,S_Total 40,4,S 50,5,S 7,7,E_Total 7,7,E 127,19,Total",
        "10,1,N 20,2,N 15,1.5,N_Average 40,4,S 50,5,S 45,4.5,S_Average 7,7,E",
    ],
)
def test_subtotals_in_any_place(table, rows):
    text = f"a,b,y {rows} ".replace(" ", "\n").replace("_", " ")
    assert cells(table(text))["y"] == list("NNSSE")


@pytest.mark.parametrize("mark", [",", " "])
def test_a_model_remembers_the_gaps_of_r(mark):
    text = '"g","land","y"\n' + 'NA,"NA","a"\n"u",NA,"b"\n"v","DE","b"\n' * 3
    model = deciban.train(saved("t.csv", text.replace(",", mark)), plain=True)
    row = {"g": "NA", "land": "NA"}
    assert model.predict_one(row) == model.predict_one(row | {"g": None})
    assert model.predict_one(row) != model.predict_one(row | {"land": None})
